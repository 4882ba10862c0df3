"""The parts of a page. Every text in them is plain, and is escaped where it becomes HTML."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field

import polars as pl

from sqlirt.outputs.plots.figure import Figure
from sqlirt.outputs.plots.text import fixed, whole

PAGE_SIZE = 20

_WIDEST, _WIDEST_ON_A_PHONE = 11, 4  # columns side by side


@dataclass(frozen=True)
class Text:
    text: str
    lead: str = ""


@dataclass(frozen=True)
class Filter:
    """A menu above a table. `members` has the places among the `options` of each of its rows."""

    title: str
    options: list[str]
    members: pl.Series

    @classmethod
    def of(cls, title: str, values: pl.Series, options: Sequence[str]) -> "Filter":
        """`values` has a text for each row, or a list of them."""
        lists = values.to_frame("each").select(pl.concat_list("each")).to_series()
        place = pl.element().cast(pl.Enum(options), strict=False).to_physical().drop_nulls()
        return cls(title, list(options), lists.list.eval(place))


@dataclass(frozen=True)
class Table:
    """Columns with no value are left out. Those of numbers, and the `figures`, are set right.

    A long table is shown a page at a time, and sorts by a heading. It has a search box if `search`
    says what for: that matches any part of the `searched` columns, and the whole of the `keys`.
    """

    title: str
    frame: pl.DataFrame
    note: str = ""
    _: KW_ONLY
    figures: Sequence[str] = ()
    search: str = ""
    searched: Sequence[str] = ()
    keys: Sequence[str] = ()
    filters: Sequence[Filter] = ()

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.frame if column.null_count() < len(column)]

    @property
    def is_live(self) -> bool:
        return bool(self.search) or len(self.frame) > PAGE_SIZE + 5

    @property
    def classes(self) -> str:
        """Alignment goes by place, as a class on each cell would double a long table's size."""
        kinds = list(map(self.kind_of, self.columns))
        names = [f"n{place}" for place, kind in enumerate(kinds, 1) if kind == "figure"]
        has_brackets = ["\n" in str(self.frame[name].drop_nulls().first()) for name in self.figures]
        # A figure with its interval below it is as wide as two others.
        width = len(kinds) + sum(has_brackets)
        if width > _WIDEST_ON_A_PHONE or self.search:
            names.append("stacked")
        return " ".join([*names, "tight"] if width > _WIDEST else names)

    def kind_of(self, name: str) -> str:
        """How the page's script treats a column."""
        if name in self.figures or self.frame[name].dtype.is_numeric():
            return "figure"
        return "searched" if name in self.searched else "key" if name in self.keys else "text"

    @property
    def body(self) -> str:
        """The rows as HTML, without the end tags that are optional."""
        texts = self.frame.select(self.columns).rename(lambda name: str(self.columns.index(name)))
        first, *others = (_escaped(_cell(column)) for column in texts)
        opening = pl.lit("<tr>")
        if self.filters:
            tokens = [
                pl.lit(each.members.list.eval(pl.format(f"{place}.{{}}", pl.element())))
                for place, each in enumerate(self.filters)
            ]
            opening = pl.format('<tr data-in="{}">', pl.concat_list(tokens).list.join(" "))
        cells = pl.concat_str(first, *others, separator="<td>")
        return texts.select(pl.format("{}<th>{}", opening, cells).str.join("")).item()


Block = Text | Table | Figure


@dataclass(eq=False)
class Section:
    anchor: str
    title: str
    blocks: list[Block] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)


def _cell(column: pl.Series) -> pl.Expr:
    if column.dtype.is_numeric():
        return whole(column.name) if column.dtype.is_integer() else fixed(column.name)
    return pl.col(column.name).cast(pl.String)


def _escaped(text: pl.Expr) -> pl.Expr:
    return text.fill_null("").str.replace_many(["&", "<", ">"], ["&amp;", "&lt;", "&gt;"])
