"""Every court term and chamber in the public data, read without sqlirt's loaders."""

import zipfile
from collections.abc import Callable
from pathlib import Path

import polars as pl

from benchmarks.datasets import VOTEVIEW_CODES, Case, court_votes, read_text, recode, whole
from sqlirt import Model

SENATES = (109, *range(114, 120))

_REPUBLICANS = Model(positive={"party": "200"})
_FLOOR_SHARE = 0.9  # of a chamber's fullest roll call. Committees, joint ones too, list fewer.


def court_terms(public: Path) -> dict[str, Case]:
    terms = court_votes(public).sort("term").partition_by("term", as_dict=True, include_key=False)
    return {f"court_{term}": Case(votes, Model()) for (term,), votes in terms.items()}


def senates(public: Path) -> dict[str, Case]:
    return {f"senate_{n}": Case(senate_votes(public, n), _REPUBLICANS) for n in SENATES}


def senate_votes(public: Path, congress: int) -> pl.DataFrame:
    """Without the presidents. Items are named apart from those of other congresses."""
    members = (
        read_text(public, f"voteview/S{congress}_members.csv")
        .filter(chamber="Senate")
        .select(subject=whole("icpsr"), party=whole("party_code"))
    )
    votes = read_text(public, f"voteview/S{congress}_votes.csv").select(
        subject=whole("icpsr"),
        item=10_000 * congress + whole("rollnumber"),
        response=whole("cast_code"),
    )
    return recode(votes, VOTEVIEW_CODES).join(members, on="subject", maintain_order="left")


def older_senates(public: Path) -> dict[str, Case]:
    members = pl.read_csv(public / "data/senate_80_110/members.csv")
    votes = (
        pl.read_parquet(public / "data/senate_80_110/votes.parquet")
        .join(members, on=["congress", "icpsr"], how="left", maintain_order="left")
        .select("congress", "party", subject="icpsr", item="rollcall", response="vote")
    )
    congresses = votes.partition_by("congress", as_dict=True, include_key=False)
    return {f"older_{n}": Case(part, _REPUBLICANS) for (n,), part in congresses.items()}


def state_chambers(public: Path) -> dict[str, Case]:
    folder = public / "data/michigan_2023"
    found = _chambers("MI_2023", {file.name: file.read_bytes() for file in folder.iterdir()})
    for path in sorted((public / "data/legiscan").glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            files = {Path(name).name: archive.read(name) for name in archive.namelist()}
        found |= _chambers(path.name.split("-")[0], files)
    return found


def _chambers(session: str, files: dict[str, bytes]) -> dict[str, Case]:
    """A chamber's members are those on its floor votes: LegiScan's `role` is of a later year."""
    votes, calls, people = (
        pl.read_csv(files[f"{name}.csv"], infer_schema=False)
        for name in ("votes", "rollcalls", "people")
    )
    listed = pl.len().over("roll_call_id")
    votes = (
        votes.join(calls.filter(pl.col("chamber").is_in(["House", "Senate"])), on="roll_call_id")
        .join(people, on="people_id")
        .with_columns(listed=listed)
        .with_columns(floor=pl.col("listed") >= _FLOOR_SHARE * pl.max("listed").over("chamber"))
        .filter(pl.col("floor").any().over("chamber", "people_id"))
        .select(
            "chamber", "party", subject="people_id", item="roll_call_id", response=whole("vote")
        )
        .sort("chamber", "item", "subject")
    )
    parts = recode(votes, {1: 1, 2: 0}).partition_by("chamber", as_dict=True, include_key=False)
    model = Model(positive={"party": "R"})
    return {f"{session}_{chamber}": Case(part, model) for (chamber,), part in parts.items()}


FAMILIES: dict[str, Callable[[Path], dict[str, Case]]] = {
    "court": court_terms,
    "senates": senates,
    "states": state_chambers,
    "older": older_senates,
}
