"""A finished fit as the frames of one version. Making one needs no connection and no lock."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import polars as pl

from sqlirt.data import Dataset, FitCounts, Posterior, SparseVotes, VoteSlice
from sqlirt.data.dataset import SavedSlice
from sqlirt.data.equating import equated
from sqlirt.data.tables import cutpoint_table, extra_table, item_table, threshold_table
from sqlirt.database.evidence import evidence_slices
from sqlirt.database.history import VersionRecord
from sqlirt.database.intent import Intent
from sqlirt.database.mixtures import mixture_frames
from sqlirt.database.numbering import Numbering, count_codes
from sqlirt.database.occurrences import occurrence_frames
from sqlirt.database.point_tables import Frames, indexed, point_slices, states
from sqlirt.database.quadrature import nodes
from sqlirt.database.schema import FORMAT, versioned_tables
from sqlirt.database.thinning import thin
from sqlirt.errors import SqlirtError
from sqlirt.spec import Gibbs, Model, Votes

_VOTES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class VersionTables:
    record: VersionRecord
    slices: Callable[[], Iterator[Frames]]  # a table's lines may be spread over several
    votes: SparseVotes | tuple[VoteSlice, ...]

    def frames(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """Each with the name of its table. Only one slice is in memory at a time."""
        for frames in self.slices():
            yield from ((table, frame) for table, frame in frames.items() if len(frame))

    def vote_slices(self) -> Iterator[tuple[int, SparseVotes]]:
        """The votes a slice at a time, each with its first row."""
        if not isinstance(self.votes, SparseVotes):
            yield from ((part.first_row, part.load(is_brief=True)) for part in self.votes)
            return
        offsets, items, values = self.votes.offsets, self.votes.items, self.votes.values
        cuts = np.searchsorted(offsets, np.arange(0, offsets[-1], _VOTES_AT_ONCE))
        for first, last in pairwise(sorted({*cuts.tolist(), self.votes.n_rows})):
            span = slice(offsets[first], offsets[last])
            yield (
                first,
                SparseVotes(offsets[first : last + 1] - span.start, items[span], values[span]),
            )

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        tables: list[str] = []
        for table, frame in self.frames():
            frame.write_parquet(_file(folder, table, tables.count(table)), compression="lz4")
            tables.append(table)
        slices = []
        for number, (first_row, votes) in enumerate(self.vote_slices()):
            frame = pl.DataFrame({"row": votes.rows(), "item": votes.items, "value": votes.values})
            frame.write_parquet(folder / f"votes-{number}.parquet", compression="lz4")
            slices.append([first_row, votes.n_rows, votes.n_votes])
        contents = {"record": self.record.to_dict(), "tables": tables, "slices": slices}
        text = json.dumps({"format": FORMAT} | contents)
        (folder / "bundle.json").write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "VersionTables":
        """Read a saved fit. Its tables and votes stay in the folder until they are written."""
        try:
            saved = json.loads((folder / "bundle.json").read_text(encoding="utf-8"))
            if saved["format"] > FORMAT or not set(saved["tables"]) <= set(versioned_tables()):
                raise ValueError("it has a newer format")
            tables = saved["tables"]
            files = [_file(folder, name, tables[:at].count(name)) for at, name in enumerate(tables)]
            votes = tuple(
                SavedSlice(str(folder / f"votes-{number}.parquet"), *counts)
                for number, counts in enumerate(saved["slices"])
            )
            for file in files + [Path(part.path) for part in votes]:
                pl.scan_parquet(file, glob=False).collect_schema()
            record = VersionRecord.from_dict(saved["record"])
            return cls(record, partial(_read, tables, files), votes)
        except (OSError, ValueError, KeyError, TypeError, pl.exceptions.PolarsError) as error:
            raise SqlirtError(
                f"The fit saved in {folder} cannot be read ({error}). Delete it, and fit again."
            ) from error


def _file(folder: Path, table: str, n_before: int) -> Path:
    return folder / f"{table}{f'-{n_before}' if n_before else ''}.parquet"


def _read(tables: list[str], files: list[Path]) -> Iterator[Frames]:
    for table, file in zip(tables, files, strict=True):
        yield {table: pl.read_parquet(file, glob=False, hive_partitioning=False)}


def pack(
    name: str,
    dataset: Dataset,
    posterior: Posterior,
    specification: Mapping[str, Any],
    *,
    read_at: datetime | None = None,
    read_seconds: float = 0.0,
    linked_to: int | None = None,
    intent: Intent | None = None,
) -> VersionTables:
    """`specification` holds at least `votes`, `model` and `method`, each as its `to_dict`."""
    model = Model.from_dict(specification["model"])
    draws = thin(posterior, exact=specification["method"]["method"] == Gibbs.name)
    theta, now = posterior.theta, datetime.now(UTC)
    frames = {
        **_item_frames(dataset, posterior, model),
        **occurrence_frames(posterior.occurrences),
        **_label_frames(dataset),
        **draws.frames,
        "hyperparameters": posterior.hyperparameters.rename(
            {"ess_bulk": "ess"}, strict=False
        ).with_row_index("position"),
        "dropped": pl.DataFrame() if dataset.dropped is None else dataset.dropped,
        "dimensions": _dimensions(posterior),
        "_scoring": _scoring(Votes.from_dict(specification["votes"]), posterior),
        **mixture_frames(dataset, posterior.mixture),
    }
    if dims := len(posterior.dimensions) or model.dims:
        frames["_nodes"] = nodes(dims)
    else:
        del frames["thresholds"]
    scale_map = vars(posterior.scale_map) if posterior.scale_map else {}
    record = VersionRecord(
        model=name,
        created_at=now,
        converged=bool(posterior.converged),
        convergence=posterior.convergence,
        method=posterior.method,
        link=model.link,
        dims=dims,
        dynamic=model.is_dynamic,
        **_counts(dataset, model.is_dynamic),
        **_fit_statistics(posterior.item_fit, int(dataset.rows["n_votes"].cast(pl.Int64).sum())),
        max_rhat=None if theta.rhat is None else float(theta.rhat.max()),
        min_ess=None if theta.ess_bulk is None else float(theta.ess_bulk.min()),
        sweeps=int(posterior.sweeps),
        draws_stored=posterior.draws is not None,
        n_chains=draws.n_chains,
        n_draws=draws.n_draws,
        read_at=read_at or now,
        read_seconds=read_seconds,
        engine_seconds=float(posterior.engine_seconds),
        linked_to=linked_to,
        scale_link={part: np.asarray(v).tolist() for part, v in scale_map.items()} or None,
        fingerprint=dataset.fingerprint,
        specification=json.loads(json.dumps(dict(specification))),
        intent=intent,
        sqlirt_version=metadata.version("sqlirt"),
        fit_id=uuid4().hex,
    )
    evidence = posterior.evidence and equated(dataset, posterior, posterior.evidence)

    def slices() -> Iterator[Frames]:
        yield from point_slices(dataset, posterior, model.is_dynamic)
        yield from evidence_slices(evidence)
        yield frames

    return VersionTables(record, slices, dataset.votes)


def _counts(dataset: Dataset, is_dynamic: bool) -> dict[str, Any]:
    keys = dataset.rows["subject"]
    return {
        "ordinal": (dataset.items["n_levels"] > 2).any(),
        "weighted": dataset.rows["weight"].is_not_null().any(),
        "n_subjects": keys.rle_id()[-1] + 1 if is_dynamic else len(keys),
        "n_rows": len(dataset.rows),
        "n_items": len(dataset.items),
        "n_terms": 0 if dataset.terms is None else len(dataset.terms),
        "n_dropped": 0 if dataset.dropped is None else int(dataset.dropped["n_votes"].sum()),
    }


def _fit_statistics(fit: FitCounts, n_votes: int) -> dict[str, Any]:
    log_likelihood = float(fit.log_likelihood.sum(dtype=np.float64))
    counts = {"n_votes": n_votes, "log_likelihood": log_likelihood}
    if fit.errors is None or fit.minority is None:
        return counts | dict.fromkeys(("accuracy", "apre", "gmp"))
    errors, minority = int(fit.errors.sum()), int(fit.minority.sum())
    return counts | {
        "accuracy": 1 - errors / n_votes,
        "apre": 1 - errors / minority if minority else None,
        "gmp": float(np.exp(log_likelihood / n_votes)),
    }


def _item_frames(dataset: Dataset, posterior: Posterior, model: Model) -> dict[str, pl.DataFrame]:
    items, is_count = dataset.items, model.link == "log"
    codes = count_codes(dataset.votes, len(items)) if is_count else items["codes"]
    steps = items["n_levels"].to_numpy().astype(np.int32) - 1
    parameters = items.select(
        "item",
        "term",
        codes=codes,
        first_answer=Numbering.of(codes, is_count).first_answers,
        slopes=pl.Series(posterior.beta.mean),
        thresholds=pl.lit(pl.Series(posterior.tau.mean))
        .arr.to_list()
        .list.head(pl.col("n_levels") - 1),
        covariance=pl.Series(posterior.item_covariance.reshape(len(items), -1).astype(np.float32)),
    )
    return {
        "item_estimates": indexed(item_table(dataset, posterior), "item_index", posterior.item_fit),
        "thresholds": threshold_table(dataset, posterior).with_columns(
            item_index=np.arange(len(items)).repeat(steps)
        ),
        "extra_parameters": extra_table(dataset, posterior),
        "_cutpoints": cutpoint_table(posterior),
        "_item_parameters": parameters.with_row_index("item_index"),
        "_item_states": states("item_index", posterior.item_state),
    }


def _label_frames(dataset: Dataset) -> dict[str, pl.DataFrame]:
    rows = dataset.rows
    labels = [
        role
        for role in ("name", "party", "ideology")
        if role in dataset.roles.values() or rows[role].is_not_null().any()
    ]
    labels += ["subject"] if dataset.terms is None else ["subject", "term"]
    labels += rows["attributes"].struct.fields if "attributes" in rows.columns else []
    names = {column.lower(): role for column, role in dataset.roles.items() if role in labels}
    names |= {label.lower(): label for label in labels}
    values = [
        (label, code, text, position)
        for label, texts in dataset.value_labels.items()
        for position, (code, text) in enumerate(texts.items())
    ]
    return {
        "_label_names": pl.DataFrame({"spelling": list(names), "label": list(names.values())}),
        "value_labels": pl.DataFrame(values, ["label", "code", "value", "position"], orient="row"),
    }


def _dimensions(posterior: Posterior) -> pl.DataFrame:
    if not posterior.dimensions:
        return pl.DataFrame()
    sd = np.sqrt(np.diag(posterior.population_covariance))
    return pl.DataFrame({"name": posterior.dimensions, "sd": sd}).with_row_index("dim", 1)


def _scoring(votes: Votes, posterior: Posterior) -> pl.DataFrame:
    precision = np.linalg.inv(posterior.population_covariance.astype(np.float64))
    line = {
        "subject_columns": votes.subject_columns,
        "item_columns": votes.item_columns,
        "response_column": votes.response,
        "term_column": votes.term or "term",
        "latest_column": votes.latest,
        # An empty cell is missing too, and so is the NaN of a column of floats.
        "missing_codes": [*votes.missing_codes, "", "nan"],
        "prior_mean": posterior.population_mean.tolist(),
        "prior_precision": precision.ravel().tolist(),
    }
    return pl.DataFrame([line], schema_overrides={"latest_column": pl.String})
