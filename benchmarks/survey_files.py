"""A survey of any size as Parquet files, written a piece at a time."""

import os
from pathlib import Path

import numpy as np
import polars as pl

import sqlirt
from benchmarks.jobs import Shape
from benchmarks.measure import Run
from sqlirt import Votes
from sqlirt.database.session import literal

_PIECE_VOTES = 4_000_000
_PARTIES = pl.Series(["Left", "Independent", "Right"])


def survey_files(run: Run, shape: Shape) -> Path:
    """A folder with `votes-*.parquet` and `truth.parquet`. A finished one is used again.

    It lies in the folder that SQLIRT_BENCHMARK_FILES names, or else lasts for this run.
    The votes are in no order: each piece draws from all subjects and items, and is shuffled.
    """
    parent, seed = Path(os.environ.get("SQLIRT_BENCHMARK_FILES") or run.scratch), run.seed
    folder = parent / f"survey_{shape.subjects}_{shape.items}_{shape.observed:g}_{seed}"
    if (folder / "truth.parquet").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    items = sqlirt.simulate("survey", subjects=2, items=shape.items, seed=seed).items
    beta, tau = (items[name].to_numpy().astype(np.float32) for name in ("beta", "tau"))
    party = rng.choice(3, shape.subjects, p=[0.35, 0.3, 0.35]).astype(np.uint8)
    theta = rng.standard_normal(shape.subjects, np.float32) + party
    theta = (theta - theta.mean(dtype=float)) / theta.std(dtype=float)
    wanted = shape.subjects * shape.items * shape.observed / _PIECE_VOTES
    n_pieces = next(
        (n for n in range(1, shape.items) if n >= wanted and shape.items % n == 0), shape.items
    )
    width = shape.items // n_pieces
    for piece in range(n_pieces):
        # A cell belongs to the piece (item - subject) mod n_pieces, so none is drawn twice.
        subject, place = np.divmod(_drawn(rng, shape.subjects * width, shape.observed), width)
        item = place * n_pieces + (subject + piece) % n_pieces
        utility = theta[subject] * beta[item] + rng.standard_normal(len(item), np.float32)
        votes = {
            "subject": (subject + 1).astype(np.int32),
            "item": (item + 1).astype(np.int32),
            "response": (utility > tau[item]).astype(np.int8),
            "party": party[subject],
        }
        shuffled = pl.DataFrame(votes).sample(fraction=1, shuffle=True, seed=piece)
        shuffled.with_columns(party=_PARTIES.gather(shuffled["party"])).write_parquet(
            folder / f"votes-{piece:04}.parquet", compression="snappy"
        )
    truth = {"known": theta, "party": _PARTIES.gather(party)}
    pl.DataFrame(truth).with_row_index("subject", 1).write_parquet(last := folder / "truth.partial")
    last.rename(folder / "truth.parquet")
    return folder


def votes_in(folder: Path) -> Votes:
    files = literal(str(folder / "votes-*.parquet"))
    return Votes(f"SELECT * FROM read_parquet({files})", party="party")


def _drawn(rng: np.random.Generator, n_cells: int, chance: float) -> np.ndarray:
    """Each cell with this chance, by the gaps between them."""
    expected = n_cells * chance
    cells = np.cumsum(rng.geometric(chance, int(expected + 10 * expected**0.5 + 100))) - 1
    return cells[cells < n_cells]
