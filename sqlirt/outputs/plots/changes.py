"""What moved between two versions."""

import polars as pl

from sqlirt.database.session import literal
from sqlirt.outputs.plots.bins import counted_bins, histogram
from sqlirt.outputs.plots.colours import Parties
from sqlirt.outputs.plots.figure import WIDTH, Figure
from sqlirt.outputs.plots.marks import MUTED, TIP, Rows, fixed, layer, span
from sqlirt.outputs.plots.source import Source, Unsuited
from sqlirt.outputs.plots.subjects import MOST_NAMED, told_apart
from sqlirt.spec.values import one_of, whole_number


def earlier_version(source: Source) -> int:
    """The version that `irt.changes` compares with by default."""
    record = source.record
    found = source.frame(
        f"SELECT version, dims, dynamic FROM {source.table('versions')} "
        f"WHERE model = {literal(record.model)} AND version < {record.number} "
        f"ORDER BY version = {record.linked_to or 0} DESC, version DESC LIMIT 1",
        is_shown=False,
    )
    if found.is_empty():
        raise Unsuited("There is no earlier version here to compare with. Refresh the model first.")
    number, *kind = found.row(0)
    if kind != [record.dims, record.dynamic]:
        raise Unsuited(
            f"Version {number} is another kind of model, so their scores cannot be compared. "
            "Give another version as since."
        )
    return number


def changes(
    source: Source,
    since: int | None = None,
    *,
    top: int = 20,
    names: bool = True,
    dim: int = 1,
    width: int = WIDTH,
) -> Figure:
    """The `top` scores that moved most, or without `names` a histogram of all the moves."""
    dim, top = source.dim(dim), whole_number("top", top, 1, MOST_NAMED)
    one_of("names", names, (False, True))
    since = earlier_version(source) if since is None else whole_number("since", since, 1)
    rows = f"{source.call('changes', since=since, dim=dim)} WHERE change IS NOT NULL"
    title = f"What moved since version {since}"
    if not names:
        query = f"SELECT count(*), count(DISTINCT subject) FROM {rows}"
        count, subjects = source.frame(query, is_shown=False).row(0)
        if subjects < source.fewest:
            raise Unsuited("The two versions have too few subjects in common.")
        bins = counted_bins(source, "change", rows, fewest=source.fewest)
        chart = histogram(bins, f"Change in {source.scale_title(dim).lower()}", width)
        return Figure(title, f"The changes in all {count:,} scores that both versions have.", chart)
    moves = source.frame(
        "SELECT subject, coalesce(name, subject) AS label, term, party,\n"
        f"    theta_before, theta_after, own_votes\nFROM {rows}\n"
        f"ORDER BY abs(change) DESC, subject, term LIMIT {top}"
    )
    if moves.is_empty():
        raise Unsuited("The two versions have no subject in common. Give another as since.")
    parties = Parties(source)
    moves = parties.grouped(told_apart(moves)).with_row_index("row")
    moves = moves.with_columns(
        label=pl.concat_str("label", "term", separator=", ", ignore_nulls=True)
    )
    moves = moves.with_columns(
        tip=pl.format(
            "{}: from {} to {}; own votes account for {}",
            "label",
            fixed("theta_before"),
            fixed("theta_after"),
            fixed("own_votes"),
        )
    )
    named = Rows(moves["label"].to_list(), width, 20)
    colour, y = parties.channels(moves, width - named.room - 20, shaped=True), named.y()
    hollow = {"size": 45, "fill": "white", "stroke": MUTED, "strokeWidth": 1.2, "opacity": 1}
    layers = [
        layer(
            moves,
            "rule",
            {"strokeWidth": 2},
            x="theta_before",
            x2="theta_after",
            y=y,
            color=colour["color"],
        ),
        layer(moves, "point", hollow, x="theta_before", y=y),
        layer(
            moves,
            "point",
            {"filled": True, "size": 55, "opacity": 1},
            x="theta_after",
            y=y,
            tooltip=TIP,
            **colour,
        ),
    ]
    note = f"The {len(moves)} largest moves, each from the hollow mark to the filled one."
    domain = span(moves["theta_before"], moves["theta_after"])
    return Figure(title, note, named.chart(layers, source.scale_title(dim), domain))
