"""The checks of a version. What is not stored is computed, and nothing here writes."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from sqlirt.api.examination import Examination
from sqlirt.database.connection import Database
from sqlirt.database.history import VersionRecord
from sqlirt.database.schema import Schema
from sqlirt.database.stored_checks import dif_kind, paired
from sqlirt.errors import SqlirtError
from sqlirt.limits import KEPT_PAIRS
from sqlirt.spec import Method


class Checks:
    """The methods of `Version` that check its model.

    `item_pairs`, `dif`, `ends_against_middle`, `held_out`, `dimension_gain` and `class_gain` give
    what `Store.check` last stored. Where there is none, or where they are given settings, they
    compute their answer.
    """

    record: VersionRecord
    database: Database

    def call(self, macro: str, *arguments: Any, **keywords: Any) -> pl.DataFrame:
        raise NotImplementedError

    def subject_misfit(self) -> pl.DataFrame:
        return self.call("subject_misfit")

    def item_misfit(self) -> pl.DataFrame:
        return self.call("item_misfit")

    def surprising_votes(self, n: int = 100, **keywords: Any) -> pl.DataFrame:
        return self.call("surprising_votes", n=n, **keywords)

    def ends_against_middle(self, dim: int | str = 1) -> pl.DataFrame:
        """Who moves to an end of the scale under the unfolding likelihood."""
        exam = Examination(self.record, self.database)
        if dim != 1 or not exam.is_monotone or "ends_against_middle" in exam.stored:
            return self.call("ends_against_middle", dim=dim)
        found = exam.rescored().sort("flagged", "z", descending=True, maintain_order=True)
        labels = exam.dataset.rows.select("point", "subject", "name", "term", "party", "n_votes")
        labels = labels.with_columns(theta=exam.summary.theta[:, 0].astype(float))
        return found.join(labels, "point", maintain_order="left").select(
            pl.col("subject", "name", "term", "party").cast(pl.String),
            "theta",
            "percentile",
            pl.col("n_votes").cast(pl.Int64),
            *("robust_theta", "robust_percentile", "z", "flagged"),
        )

    def item_curves(self, item: Any = None, **keywords: Any) -> pl.DataFrame:
        return self.call("item_curves", item=item, **keywords)

    def item_shares(self, item: Any = None, **keywords: Any) -> pl.DataFrame:
        return self.call("item_shares", item=item, **keywords)

    def item_information(self, item: Any = None, **keywords: Any) -> pl.DataFrame:
        return self.call("item_information", item=item, **keywords)

    def test_information(self, **keywords: Any) -> pl.DataFrame:
        return self.call("test_information", **keywords)

    def item_pairs(
        self,
        *,
        limit: int | None = KEPT_PAIRS,
        items: Iterable[Any] | None = None,
        term: Any = None,
    ) -> pl.DataFrame:
        """The worst `limit` pairs, or with None all, among the items of these keys or this term."""
        exam = Examination(self.record, self.database)
        is_usual = items is None and term is None and type(limit) is int and 0 < limit <= KEPT_PAIRS
        if is_usual and "item_pairs" in exam.stored:
            return self.call("item_pairs").head(limit or 0)
        return exam.pairs(limit=limit, items=items, term=term).table(exam.dataset)

    def dif(self, attribute: str, *, labels: Any = None) -> pl.DataFrame:
        """Items that the groups of a label answer differently at the same ideal point."""
        exam = Examination(self.record, self.database)
        if labels is None and dif_kind(exam.label_name(attribute)) in exam.stored:
            return self.call("dif", attribute)
        shifts = exam.item_shifts(attribute, labels)
        items = exam.dataset.items["item"].gather(shifts["item_index"])
        return shifts.select(items, pl.exclude("item_index"))

    def held_out(
        self,
        *,
        share: float | None = None,
        seed: int | None = None,
        method: Method | str | None = None,
    ) -> pl.DataFrame:
        """Fit again without a `share` of the votes, 0.1 by default, and predict those."""
        exam, settings = Examination(self.record, self.database), _given(share, seed, method)
        if not settings and "held_out" in exam.stored:
            return self.call("held_out")
        return exam.held_out(exam.trial(**settings)).table()

    def dimension_gain(
        self,
        dims: int | None = None,
        *,
        share: float | None = None,
        seed: int | None = None,
        method: Method | str | None = None,
    ) -> pl.DataFrame:
        """`held_out` in one dimension and up to `dims`: by default, one more than the model has."""
        exam, settings = Examination(self.record, self.database), _given(share, seed, method)
        if not settings and dims is None and "dimension_gain" in exam.stored:
            return self.call("dimension_gain")
        return exam.dimension_gain(exam.trial(**settings), dims)

    def class_gain(
        self,
        classes: int | None = None,
        *,
        share: float | None = None,
        seed: int | None = None,
        method: Method | str | None = None,
    ) -> pl.DataFrame:
        """Compare one latent class and up to `classes`: by default, one more than the model has."""
        exam, settings = Examination(self.record, self.database), _given(share, seed, method)
        if not settings and classes is None and "class_gain" in exam.stored:
            return self.call("class_gain")
        return exam.class_gain(exam.trial(**settings), classes)

    def compare_held_out(
        self,
        other: "Checks",
        *,
        share: float | None = None,
        seed: int | None = None,
        method: Method | str | None = None,
    ) -> pl.DataFrame:
        """By how much this version predicts held-out votes better than `other`, of any store."""
        if not isinstance(other, Checks):
            raise SqlirtError(f"other is {other!r}. Give a version, such as store.version(name).")
        exams = [Examination(each.record, each.database) for each in (self, other)]
        # Both must hold out the same votes, so a stored split serves for the two.
        stored = exams[0].stored.get("held_out") or exams[1].stored.get("held_out") or {}
        split = {name: stored.get(name) for name in ("share", "seed")}
        votes = [exam.held_votes(split | _given(share, seed, method)) for exam in exams]
        with self.database.read() as session:
            return paired(Schema(session), *votes)

    def check_summary(self) -> pl.DataFrame:
        summary = self.call("check_summary")
        exam, counted = Examination(self.record, self.database), summary
        for name in summary.filter(pl.col("n").is_null())["check"]:
            if name == "item_pairs":
                pairs = exam.pairs(limit=1)
                n, flagged = pairs.n_pairs, pairs.n_outside
            else:
                flags = exam.rescored()["flagged"]
                n, flagged = len(flags), int(flags.sum())
            line = pl.DataFrame({"check": [name], "n": n, "flagged": flagged})
            counted = counted.update(line, on="check")
        return counted.with_columns(share=(pl.col("flagged") / pl.col("n")).fill_nan(None))


def _given(share: float | None, seed: int | None, method: Method | str | None) -> dict[str, Any]:
    settings = {"share": share, "seed": seed, "method": method}
    return {name: value for name, value in settings.items() if value is not None}
