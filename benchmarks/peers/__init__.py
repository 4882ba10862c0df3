"""Runs other programs as black boxes, each through the script of its name in this folder.

A script gets a folder, the shape of the votes, and numbers of its own. The folder holds the votes
as `votes.f64` (subjects by items, row after row, NaN where missing) and `subjects.txt`. The script
leaves `seconds.f64`, `theta.f64` and, where it has SDs, `sd.f64` there, subjects varying fastest.
Anything else that is compared goes in `other.f64`.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from numpy.typing import NDArray


@dataclass(frozen=True)
class Answer:
    seconds: float
    subjects: pl.Series
    theta: NDArray[np.float64]  # [draws or terms or 1, subjects]
    sd: NDArray[np.float64]
    other: NDArray[np.float64]


@dataclass(frozen=True)
class Peer:
    name: str
    package: str
    script: str

    def title(self) -> str | None:
        """Its name and version, or None where it is not installed."""
        if self._in_r:
            ask = ["-e", f"cat(format(packageVersion('{self.package}')))"]
        else:
            ask = ["-c", f"import importlib.metadata as m; print(m.version('{self.package}'))"]
        if not shutil.which(self._interpreter):
            return None
        found = subprocess.run([self._interpreter, *ask], capture_output=True, text=True)
        title = f"{self.package} {found.stdout.strip()} {self.name}".strip()
        return None if found.returncode else title

    @property
    def absent(self) -> str:
        return f"{self.package} is not installed"

    def run(self, votes: pl.DataFrame, *settings: float) -> Answer:
        return self._run(*_matrix(votes), settings)

    def run_example(self, subjects: pl.Series, *settings: float) -> Answer:
        """On the data that it comes with, which has these subjects."""
        return self._run(subjects, np.zeros((len(subjects), 1)), settings)

    def _run(
        self, subjects: pl.Series, matrix: NDArray[np.float64], settings: tuple[float, ...]
    ) -> Answer:
        with TemporaryDirectory() as name:
            folder = Path(name)
            matrix.tofile(folder / "votes.f64")
            (folder / "subjects.txt").write_text("".join(f"{subject}\n" for subject in subjects))
            command = [self._interpreter, self.script, name, *map(str, (*matrix.shape, *settings))]
            ended = subprocess.run(
                command, cwd=Path(__file__).parent, capture_output=True, text=True
            )
            if ended.returncode:
                raise RuntimeError(f"{self.script} failed:\n{ended.stderr}")
            theta = np.fromfile(folder / "theta.f64").reshape(-1, len(subjects))
            sd = np.full_like(theta, np.nan)
            if (folder / "sd.f64").exists():
                sd = np.fromfile(folder / "sd.f64").reshape(theta.shape)
            other = np.fromfile(path) if (path := folder / "other.f64").exists() else np.zeros(0)
            seconds = float(np.median(np.fromfile(folder / "seconds.f64")))
            return Answer(seconds, subjects, theta, sd, other)

    @property
    def _in_r(self) -> bool:
        return self.script.endswith(".R")

    @property
    def _interpreter(self) -> str:
        if self._in_r:
            return "Rscript"
        python = os.environ.get("SQLIRT_PEER_PYTHON", sys.executable)
        return str(Path(shutil.which(python) or python).absolute())


BIN_IRT = Peer("`binIRT`", "emIRT", "bin_irt.R")
DYN_IRT = Peer("`dynIRT`", "emIRT", "dyn_irt.R")
ORD_IRT = Peer("`ordIRT`", "emIRT", "ord_irt.R")
NETWORK_IRT = Peer("`networkIRT`", "emIRT", "network_irt.R")
POIS_IRT = Peer("`poisIRT`", "emIRT", "pois_irt.R")
MCMCPACK = Peer("`MCMCirt1d`", "MCMCpack", "mcmcpack.R")
MIRT_GUESSING = Peer("3PL", "mirt", "mirt_guessing.R")
POLCA = Peer("", "poLCA", "po_lca.R")
STEPMIX = Peer("", "stepmix", "step_mix.py")
MIRT_TRAITS = Peer("MH-RM", "mirt", "mirt_traits.R")
THETA_IRT = Peer("", "theta-irt", "theta_irt.py")
NUTS = Peer("NUTS", "NumPyro", "nuts.py")


def _matrix(votes: pl.DataFrame) -> tuple[pl.Series, NDArray[np.float64]]:
    """Keys in ascending order. A peer is spared the unanimous items, which sqlirt leaves out."""
    votes = votes.filter(pl.col("response").n_unique().over("item") > 1)
    row, column = (votes[key].rank("dense").to_numpy() - 1 for key in ("subject", "item"))
    matrix = np.full((row.max() + 1, column.max() + 1), np.nan)
    matrix[row, column] = votes["response"].to_numpy()
    return votes["subject"].unique().sort(), matrix
