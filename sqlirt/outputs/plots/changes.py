"""What moved between two versions."""

from dataclasses import dataclass

import polars as pl

from sqlirt.database.session import literal
from sqlirt.outputs.plots.bins import binned, histogram
from sqlirt.outputs.plots.colours import Parties
from sqlirt.outputs.plots.direction import scale_title
from sqlirt.outputs.plots.figure import MUTED, Figure, Mark, Rows, Scale, span
from sqlirt.outputs.plots.source import Source, Unsuited
from sqlirt.outputs.plots.subjects import MOST_NAMED
from sqlirt.outputs.plots.text import between, capital, fixed, whole
from sqlirt.spec.values import one_of, whole_number


@dataclass(frozen=True)
class Comparison:
    """The lines of `irt.changes`, with the earlier scores mirrored where the sign was reversed.

    `n_changed` counts a line's changed votes, and `n_in_all` its subject's in every term.
    """

    since: int
    rows: pl.DataFrame
    is_reversed: bool

    @property
    def shared(self) -> pl.DataFrame:
        return self.rows.drop_nulls("change")

    def largest(self, top: int) -> pl.DataFrame:
        """Each subject's largest move, the largest first."""
        ordered = self.shared.sort(-pl.col("change").abs(), "subject", "term")
        return ordered.unique("subject", keep="first", maintain_order=True).head(top)


def earlier_version(source: Source) -> int:
    """The version that `irt.changes` compares with by default."""
    record = source.record
    found = source.frame(
        f"SELECT version FROM {source.table('versions')} "
        f"WHERE model = {literal(record.model)} AND version < {record.number} "
        f"ORDER BY version = {record.linked_to or 0} DESC, version DESC LIMIT 1",
        is_shown=False,
    )
    if found.is_empty():
        raise Unsuited("There is no earlier version here to compare with. Refresh the model first.")
    if not source.compares_with(number := found.item()):
        raise Unsuited(
            f"Version {number} is another kind of model, so their scores cannot be compared. "
            "Give another version as since."
        )
    return number


def compared(source: Source, since: int | None = None, dim: int = 1) -> Comparison:
    since = earlier_version(source) if since is None else whole_number("since", since, 1)
    rows = source.frame(
        "SELECT subject, name, term, party, theta_before, theta_after, sd_after, own_votes,\n"
        f"    n_added, n_removed, n_corrected\nFROM {source.call('changes', since=since, dim=dim)}"
    )
    agreement = rows.select(pl.corr("theta_before", "theta_after")).item()
    is_reversed = source.record.linked_to != since and agreement is not None and agreement < 0
    if is_reversed:
        # A vote that is gone was weighed with its earlier item, whose sign is the other.
        rows = rows.with_columns(-pl.col("theta_before"), pl.when(n_removed=0).then("own_votes"))
    rows = rows.with_columns(
        change=pl.col("theta_after") - pl.col("theta_before"),
        n_changed=pl.col("n_added") + pl.col("n_removed") + pl.col("n_corrected"),
    )
    elsewhere = pl.lit(0)
    if source.record.dynamic:
        # All the votes of a term that one version lacks have changed.
        sizes = source.frame(
            f"SELECT subject, term, max(n_votes) AS n_votes FROM {source.table('ideal_points')} "
            f"WHERE model = {literal(source.record.model)} AND dim = 1 "
            f"AND version IN ({since}, {source.record.number}) GROUP BY ALL HAVING count(*) = 1",
            is_shown=False,
        )
        rows = rows.join(sizes, on=["subject", "term"], how="left")
        elsewhere = pl.sum("n_votes").over("subject")
    total = pl.sum("n_changed").over("subject") + elsewhere
    rows = rows.with_columns(n_in_all=pl.when(pl.col("n_changed").is_not_null()).then(total))
    return Comparison(since, rows, is_reversed)


def changes(
    source: Source, since: int | None = None, *, top: int = 20, names: bool = True, dim: int = 1
) -> Figure:
    """The `top` subjects who moved most and why, or without `names` a histogram of all moves."""
    dim, top, words = source.dim(dim), whole_number("top", top, 1, MOST_NAMED), source.words
    one_of("names", names, (False, True))
    comparison = compared(source, since, dim)
    title, shared = f"moved{source.on(dim)} since version {comparison.since}", comparison.shared
    mirrored = (
        " The sign was reversed, so the earlier scores are mirrored." * comparison.is_reversed
    )
    if not names:
        if shared["subject"].n_unique() < source.fewest:
            raise Unsuited("The two versions have too few subjects in common.")
        panel = histogram(binned(shared["change"], source.fewest), "Change in the score", "scores")
        note = f"The changes in all {len(shared):,} scores that both versions have.{mirrored}"
        return Figure(f"What {title}", note, panel)
    if shared.is_empty():
        raise Unsuited("The two versions have no subject in common. Give another as since.")
    moves, legend = Parties(source).painted(source.named(comparison.largest(top)))
    moves = moves.with_row_index("row").with_columns(
        tip=pl.format("{}: from {}", "label", between("theta_before", "theta_after"))
    )
    marks = [
        Mark("rule", moves, x="theta_before", x2="theta_after", size=2),
        Mark("dot", moves, x="theta_before", colour=MUTED, size=7, is_hollow=True),
        Mark("dot", moves, x="theta_after", size=7.5, has_tips=True),
    ]
    note = f"The {len(moves)} largest moves, each from the hollow mark to the filled one.{mirrored}"
    figures = {capital(words.term): pl.col("term")} if source.record.dynamic else {}
    figures["Moved by"] = fixed("change")
    if moves["n_changed"].null_count() < len(moves):  # a pruned version has no votes to compare
        figures[f"Own {words.responses} changed"] = whole("n_in_all")
        note += (
            f" Each {words.response} counts as changed if it was added, removed or corrected. "
            f"What those do not explain comes from others' {words.responses}, and from the "
            f"{words.items}."
        )
        if (moves["own_votes"].abs() > moves["change"].abs()).any():
            note += " They can explain more than the move, where the rest pulls the other way."
        if source.record.dynamic:
            figures[f"In this {words.term}"] = whole("n_changed")
            note += (
                f" Each {words.subject} is shown in the {words.term} of the largest move. "
                f"{words.responses.capitalize()} in other {words.terms} pull on it too, and count "
                "as unexplained."
            )
        figures["Move they explain"] = fixed("own_votes").fill_null("not known")
    x = Scale(scale_title(source, dim), span(moves["theta_before"], moves["theta_after"]))
    labels, heading = moves["label"].to_list(), words.subject.capitalize()
    rows = Rows(labels, x, marks, 20, heading=heading, figures=moves.select(**figures))
    return Figure(f"Who {title}", note, rows, legend)
