"""A PostgreSQL server of the tests' own, on a free loopback port."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

PASSWORD = "s3cret-Horse"


class Postgres:
    def __init__(self, programs, port):
        self.programs = programs
        self.port = port
        self.address = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{port}/postgres"

    def restore(self, dump):
        command = [self.programs / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-f", dump, self.address]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def psql(self, *commands):
        """What psql prints, or a RuntimeError with its message."""
        arguments = [self.programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", self.address]
        arguments += [part for command in commands for part in ("-c", command)]
        done = subprocess.run(arguments, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout.strip()


@contextmanager
def running_server():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    control = shutil.which("pg_ctl") or (debian and debian[-1])
    if not control:
        pytest.skip("PostgreSQL's server programs are not installed")
    programs = Path(control).resolve().parent
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    # pytest's own temporary folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="sqlirt-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        run(
            "initdb", "-Upostgres", "-Apassword", "--pwfile=password", "-EUTF8", "--no-locale", "-N"
        )
        settings = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "-o", settings, "-l", "log", "-w", "start")
        try:
            yield Postgres(programs, port)
        finally:
            run("pg_ctl", "-m", "immediate", "-w", "stop")
