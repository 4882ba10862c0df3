from itertools import count

import pytest
from support.postgres import running_server

_numbers = count()


@pytest.fixture(scope="session")
def server():
    with running_server() as server:
        yield server


class Remote:
    """An empty database on the tests' server."""

    def __init__(self, server):
        self.server = server
        self.name = f"test_{next(_numbers)}"
        self.address = server.address(self.name)
        server.psql("postgres", f"CREATE DATABASE {self.name}")

    def psql(self, *commands, **options):
        return self.server.psql(self.name, *commands, **options)


@pytest.fixture
def remote(server):
    return Remote(server)
