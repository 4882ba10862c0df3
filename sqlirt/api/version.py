"""One version of a model, as seen from Python. Every frame comes from the store's own macros."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from sqlirt.api.checks import Checks
from sqlirt.api.examination import named
from sqlirt.database import history
from sqlirt.database.connection import Database
from sqlirt.database.history import VersionRecord
from sqlirt.database.privacy import shows_individuals
from sqlirt.database.results import draw_arrays, macro_frame
from sqlirt.database.schema import Schema
from sqlirt.errors import SqlirtError, counted
from sqlirt.spec import Model

if TYPE_CHECKING:
    from sqlirt.api.regression import Names, Regression
    from sqlirt.outputs.plots import Plots


class Version(Checks):
    """The results of one fit. It holds no connection: each call opens the store briefly.

    `record` has the counts, timings and fit statistics. The keywords of a method are those of
    the macro of its name, such as `party=`, `term=` and `dim=`.
    """

    def __init__(self, record: VersionRecord, database: Database) -> None:
        self.record = record
        self.database = database

    @property
    def model(self) -> str:
        return self.record.model

    @property
    def number(self) -> int:
        return self.record.number

    @property
    def created_at(self) -> datetime:
        return self.record.created_at

    @property
    def converged(self) -> bool:
        return self.record.converged

    @property
    def held_reason(self) -> str | None:
        """Why it was not published when it was written."""
        return self.record.held_reason

    @property
    def specification(self) -> dict[str, Any]:
        return self.record.specification

    @property
    def published(self) -> bool:
        """Whether it is the published version now. `record.published` is as it last stood."""
        with self.database.read() as session:
            current = history.published(Schema(session), self.model)
        return current is not None and current.number == self.number

    @property
    def individuals(self) -> bool:
        """Whether its single subjects may leave the store, in a report, an export or a push."""
        with self.database.read() as session:
            return shows_individuals(Schema(session), self.record)

    def scores(self, **keywords: Any) -> pl.DataFrame:
        return self.call("scores", **keywords)

    def items(self, **keywords: Any) -> pl.DataFrame:
        return self.call("items", **keywords)

    def thresholds(self, **keywords: Any) -> pl.DataFrame:
        return self.call("thresholds", **keywords)

    def hyperparameters(self) -> pl.DataFrame:
        return self.call("hyperparameters")

    def coefficients(self, **keywords: Any) -> pl.DataFrame:
        return self.call("coefficients", **keywords)

    def dropped(self) -> pl.DataFrame:
        return self.call("dropped")

    def votes(self) -> pl.DataFrame:
        return self.call("votes").sort("subject", "term", "item")

    def scores_by_party(self, **keywords: Any) -> pl.DataFrame:
        return self.call("scores_by_party", **keywords)

    def scores_by_ideology(self, **keywords: Any) -> pl.DataFrame:
        return self.call("scores_by_ideology", **keywords)

    def scores_by_term(self, **keywords: Any) -> pl.DataFrame:
        return self.call("scores_by_term", **keywords)

    def scores_by(self, attribute: str | Sequence[str], **keywords: Any) -> pl.DataFrame:
        """`labels=` is a frame, or the name of a table, with `subject` and further labels."""
        return self.call("scores_by", attribute, **keywords)

    def difference(
        self, attribute: str | Sequence[str], a: Any, b: Any, **keywords: Any
    ) -> pl.DataFrame:
        return self.call("difference", attribute, a, b, **keywords)

    def reliability(self, **keywords: Any) -> pl.DataFrame:
        return self.call("reliability", **keywords)

    def polarization(self, **keywords: Any) -> pl.DataFrame:
        return self.call("polarization", **keywords)

    def classes(self) -> pl.DataFrame:
        return self.call("classes")

    def class_items(self) -> pl.DataFrame:
        return self.call("class_items")

    def memberships(self, **keywords: Any) -> pl.DataFrame:
        return self.call("memberships", **keywords)

    def classes_by(self, attribute: str | Sequence[str], **keywords: Any) -> pl.DataFrame:
        return self.call("classes_by", attribute, **keywords)

    def information_criteria(self) -> pl.DataFrame:
        return self.call("information_criteria")

    def scores_by_class(self, other: "Version | str", **keywords: Any) -> pl.DataFrame:
        """Where the classes of `other`, a version or a model of this store, lie on this scale."""
        if isinstance(other, Version):
            with self.database.read() as session:
                if not Schema(session).rows(
                    "FROM {irt}.versions WHERE fit_id = ?", [other.record.fit_id]
                ):
                    raise SqlirtError("The classes are not in this store. Fit both models in one.")
            keywords = {"other_version": other.number} | keywords
            other = other.model
        return self.call("scores_by_class", other, **keywords)

    def regress(
        self, covariates: "Names", *, dim: int | str = 1, labels: Any = None
    ) -> pl.DataFrame:
        """Regress the ideal point itself on labels, free of shrinkage and with survey weights.

        `covariates` are as a model's. A category's first level is its baseline, with a `mean` of 0.
        The intercept is at those levels, and at the means of the numbers.
        """
        return self._regression(covariates, dim, labels).coefficients()

    def plausible_values(
        self,
        given: "Names",
        *,
        draws: int = 10,
        seed: int = 0,
        dim: int | str = 1,
        labels: Any = None,
    ) -> pl.DataFrame:
        """Draws of each ideal point, for analyses elsewhere that use the labels `given`."""
        return self._regression(given, dim, labels).plausible_values(draws, seed)

    def _regression(self, names: "Names", dim: int | str, labels: Any) -> "Regression":
        from sqlirt.api.regression import Regression  # SciPy is slow to import

        with self._reading(labels) as (db, table):
            return Regression(db, self.record, names, dim, table)

    def trajectory(self, subject: Any, **keywords: Any) -> pl.DataFrame:
        return self.call("trajectory", subject, **keywords)

    def ranks(self, **keywords: Any) -> pl.DataFrame:
        return self.call("ranks", **keywords)

    def compare(self, a: Any, b: Any, **keywords: Any) -> pl.DataFrame:
        return self.call("compare", a, b, **keywords)

    def predict(self, **keywords: Any) -> pl.DataFrame:
        return self.call("predict", **keywords).sort("subject", "term", "item")

    def fit_statistics(self) -> pl.DataFrame:
        return self.call("fit_statistics")

    def subject_fit(self) -> pl.DataFrame:
        return self.call("subject_fit")

    def item_fit(self) -> pl.DataFrame:
        return self.call("item_fit")

    def changes(self, since: int | None = None, **keywords: Any) -> pl.DataFrame:
        return self.call("changes", since=since, **keywords)

    def changed_votes(self, since: int | None = None, **keywords: Any) -> pl.DataFrame:
        return self.call("changed_votes", since=since, **keywords)

    def draws(self, **keywords: Any) -> pl.DataFrame:
        order = ["chain", "draw", "subject", "term", "dim"]
        return self.call("draws", **keywords).sort(order)

    def score(self, votes: Any, **keywords: Any) -> pl.DataFrame:
        """Score new subjects against the frozen items, from a frame or the name of a table.

        For latent classes, which have no ideal points, this is `classify_new`.
        """
        return self._of_new("score_new" if self.record.dims else "classify_new", votes, keywords)

    def classify_new(self, votes: Any) -> pl.DataFrame:
        return self._of_new("classify_new", votes, {})

    def _of_new(self, macro: str, votes: Any, keywords: Mapping[str, Any]) -> pl.DataFrame:
        from sqlirt.ingest.sources.frame.convert import long_frame

        votes = votes if isinstance(votes, str) else long_frame(votes)
        with self.database.read() as session, ExitStack() as stack:
            if not isinstance(votes, str):
                votes = stack.enter_context(session.registered(votes))
            return macro_frame(Schema(session), self.record, macro, [votes], keywords)

    def call(self, macro: str, *arguments: Any, **keywords: Any) -> pl.DataFrame:
        """What any of the store's macros gives for this version."""
        with self._reading(keywords.get("labels")) as (db, table):
            keywords |= {"labels": table} if table else {}
            return macro_frame(db, self.record, macro, arguments, keywords)

    @contextmanager
    def _reading(self, labels: Any) -> Iterator[tuple[Schema, str | None]]:
        """The store, and the name that a table or frame of labels has in it."""
        with self.database.read() as session, named(db := Schema(session), labels) as table:
            self._refuse_if_replaced(db)
            yield db, table

    @property
    def plot(self) -> "Plots":
        """Altair charts, such as `version.plot.ideal_points()`."""
        from sqlirt.outputs.plots import Plots

        return Plots(self)

    def report(
        self,
        path: str | PathLike[str],
        *,
        individuals: bool | None = None,
        title: str | None = None,
        credit: str | None = None,
    ) -> Path:
        """Write one offline HTML page. By default, it obeys the model's `individuals`."""
        from sqlirt.outputs.report import write_report

        return write_report(self, path, individuals=individuals, title=title, credit=credit)

    def to_arviz(self, items: bool = False) -> Any:
        """The draws of `theta` and of the hyperparameters, as the `posterior` of a DataTree.

        With `items`, also `beta` and `tau`, and all of them at the draws that the items kept.
        ArviZ before version 1 gives an InferenceData.
        """
        if self.record.is_mixture:
            raise SqlirtError(
                "to_arviz is not built for classes or types. Use classes and class_items."
            )
        try:
            import arviz
        except ImportError as error:
            raise SqlirtError("to_arviz needs ArviZ. Install sqlirt's extra `arviz`.") from error
        with self.database.read() as session:
            found = draw_arrays(Schema(session), self.record, items)
        # Python 3.11 cannot install ArviZ 1, and no function builds the container in both.
        convert = getattr(arviz, "convert_to_datatree", None) or arviz.convert_to_inference_data
        return convert(found.values, coords=found.labels, dims=found.axes)

    def _refuse_if_replaced(self, db: Schema) -> None:
        query = "FROM {irt}.versions WHERE model = ? AND version = ? AND fit_id <> ?"
        if db.rows(query, [self.model, self.number, self.record.fit_id]):
            raise SqlirtError(
                f"The model {self.model!r} was dropped or renamed, and another has its name. "
                "Ask the store for the version again."
            )

    def __repr__(self) -> str:
        lines = (f"  {name:<12}{text}" for name, text in self._summary().items())
        return "\n".join([f"Version {self.number} of {self.model!r}", *lines])

    def _repr_html_(self) -> str:
        lines = "".join(
            f'<tr><th style="text-align:left">{name}</th>'
            f'<td style="text-align:left">{escape(text)}</td></tr>'
            for name, text in self._summary().items()
        )
        title = f"Version {self.number} of {escape(self.model)}"
        return f"<table><caption>{title}</caption>{lines}</table>"

    def _summary(self) -> Mapping[str, str]:
        record = self.record
        state = "published" if record.published else "not published"
        held = (
            f"; held: {record.held_reason}" if record.held_reason and not record.published else ""
        )
        kind = [
            "dynamic" if record.dynamic else "static",
            f"{'ordinal' if record.ordinal else 'binary'} {record.link}",
            counted(record.dims, "dimension"),
            *(["weighted"] if record.weighted else []),
        ]
        if record.is_mixture:
            kind = [Model.from_dict(self.specification["model"]).components, *kind[3:]]
        fit = f"log likelihood {record.log_likelihood:,.0f}"
        if record.occurrence:
            kind[1] = record.occurrence.name
        else:
            apre = "" if record.apre is None else f", APRE {record.apre:.2f}"
            fit = (
                f"{record.accuracy:.1%} of votes classified correctly{apre}, "
                f"geometric mean probability {record.gmp:.2f}"
            )
        counts = {"subject": record.n_subjects, "item": record.n_items, "term": record.n_terms}
        data = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
        method = "EM" if record.method == "em" else "Gibbs"
        return {
            "state": f"{state}{held}",
            "written": f"{record.created_at:%Y-%m-%d %H:%M} UTC",
            "model": ", ".join(kind),
            "data": f"{data}, {counted(record.n_votes, 'vote')} ({record.n_dropped:,} dropped)",
            "method": f"{method}, {record.engine_seconds:.2f} s. {record.convergence}",
            "fit": fit,
        }
