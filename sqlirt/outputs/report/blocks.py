"""The parts of a page. Every text in them is plain, and the template escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import polars as pl

from sqlirt.outputs.plots.figure import JOINER, WIDTH, Figure
from sqlirt.outputs.plots.files import svg

PHONE_WIDTH = 340

_LONGEST_CELL = 200
_SVG = "{http://www.w3.org/2000/svg}"
_UNUSED = ("role", "aria-roledescription", "aria-hidden", "class", "pointer-events", "font-family")


@dataclass(frozen=True)
class Picture:
    """A chart drawn twice, so that its text keeps its size on a phone."""

    title: str
    note: str
    wide: str
    narrow: str
    kind: str = "picture"

    @classmethod
    def of(cls, wide: Figure, narrow: Figure, name: str) -> "Picture":
        return cls(
            wide.title,
            wide.note,
            _drawing(wide, WIDTH, f"{name}-wide"),
            _drawing(narrow, PHONE_WIDTH, f"{name}-narrow"),
        )


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    columns: list[tuple[str, bool]]  # each heading, and whether its values are numbers
    rows: list[list[str]]
    kind: str = "table"

    @classmethod
    def of(cls, title: str, frame: pl.DataFrame, note: str = "") -> "Table":
        """Columns with no value are left out."""
        kept = [column for column in frame if column.null_count() < len(column)]
        columns = [(column.name, column.dtype.is_numeric()) for column in kept]
        rows = [[_cell(value) for value in row] for row in pl.DataFrame(kept).rows()]
        return cls(title, note, columns, rows)


@dataclass(frozen=True)
class Text:
    text: str
    lead: str = ""
    kind: str = "text"


@dataclass(frozen=True)
class Directory:
    """The table of subjects, by column. The page's script searches, sorts and shows it."""

    columns: Sequence[dict[str, Any]]
    kind: str = "directory"


@dataclass
class Section:
    anchor: str
    title: str
    blocks: list[Picture | Table | Text | Directory] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:z.2f}".replace("-", "\u2212")
    if isinstance(value, int):
        return f"{value:,}"
    text = "" if value is None else str(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL].rstrip()}…"


def _drawing(figure: Figure, width: int, name: str) -> str:
    """SVG to set inline: one image to a screen reader, with a tip on each mark that has one."""
    root = ElementTree.fromstring(svg(figure.specification(width, is_titled=False)))
    for element in list(root.iter()):
        element.tag = element.tag.removeprefix(_SVG)
        tip = element.attrib.pop("aria-label", None)
        if tip and element.tag == "path":
            ElementTree.SubElement(element, "title").text = tip
        for attribute in (*_UNUSED, "style"):
            element.attrib.pop(attribute, None)
        # Ids are shared by the whole page, and each drawing counts its own from the start.
        for attribute, value in element.attrib.items():
            if attribute == "id":
                element.set("id", f"{name}-{value}")
            elif value.startswith("url(#"):
                element.set(attribute, f"url(#{name}-{value[5:]}")
    root.attrib |= {"role": "img", "aria-label": f"Chart: {figure.title}"}
    return ElementTree.tostring(root, encoding="unicode").replace(f"&lt;{JOINER}", "&lt;")
