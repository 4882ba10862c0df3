"""R's saved objects, from the tree that the library `rdata` parses."""

import re
import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.ingest.files.libraries import damaged, reader_for
from sqlirt.ingest.files.unpack import File

if TYPE_CHECKING:
    from rdata.parser import RData, RObject

_XDR_WORKSPACE = re.compile(rb"RDX[23]\nX\n")
_FAILURES = (ValueError, LookupError, TypeError, RuntimeError, AssertionError, EOFError)


@dataclass(frozen=True)
class RValue:
    """A vector has `values`, and a list has `items`. NULL and a function have neither."""

    values: pl.Series | None = None
    items: list["RValue"] = field(default_factory=list)
    attributes: dict[str, "RValue"] = field(default_factory=dict)

    def attribute(self, name: str) -> "RValue":
        return self.attributes.get(name, RValue())

    def item(self, name: str) -> "RValue":
        return dict(zip(self.names, self.items, strict=False)).get(name, RValue())

    def to_list(self) -> list:
        return [] if self.values is None else self.values.to_list()

    @property
    def names(self) -> list[str]:
        return [name or "" for name in self.attribute("names").to_list()]

    @property
    def classes(self) -> list[str]:
        return self.attribute("class").to_list()


def read_objects(file: File, encoding: str | None) -> dict[str, RValue]:
    """By name. The one object of an .rds file has none."""
    reader_for("rdata", file, "R")
    with damaged(file, "R data", *_FAILURES), warnings.catch_warnings(action="ignore"):
        parsed = _parsed(file.data)
        walk = _Walk(file.label, encoding or parsed.extra.encoding or "utf-8")
        is_workspace = file.data.startswith(b"RD")
        return walk.pairs(parsed.object) if is_workspace else {"": walk.value(parsed.object)}


def _parsed(data: bytes) -> "RData":
    from rdata.parser import DEFAULT_ALTREP_MAP, parse_data
    from rdata.parser._xdr import ParserXDR

    if not (start := _XDR_WORKSPACE.match(data)):
        return parse_data(data)
    # Stat/Transfer, which writes the Supreme Court Database's files, leaves spare end marks after
    # the last object. R ignores them, and `parse_data` would refuse the file.
    body = memoryview(data)[start.end() :]
    return ParserXDR(
        body, expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP
    ).parse_all()


@dataclass(frozen=True)
class _Walk:
    """The library's own conversion forgets the shape of a matrix of texts, and repeated names."""

    label: str
    encoding: str

    def value(self, node: "RObject") -> RValue:
        kind = node.info.type.name
        if kind == "VEC":
            items = list(map(self.value, node.value))
            return RValue(items=items, attributes=self.pairs(node.attributes))
        if kind == "STR":
            values = pl.Series(list(map(self.text, node.value)), dtype=pl.String)
        elif kind in ("LGL", "INT", "REAL"):
            cells = np.ma.getdata(node.value)
            values = pl.Series(cells.astype(cells.dtype.newbyteorder("=")), nan_to_null=True)
            if np.ma.is_masked(node.value):
                values = values.set(pl.Series(node.value.mask), None)
        else:
            return RValue()
        return RValue(values, attributes=self.pairs(node.attributes))

    def pairs(self, node: "RObject | None") -> dict[str, RValue]:
        """A pairlist, as R keeps attributes and a workspace."""
        found = {}
        while node is not None and node.info.type.name == "LIST" and node.tag is not None:
            symbol = node.tag.referenced_object or node.tag
            first, node = node.value
            found[self.text(symbol.value) or ""] = self.value(first)
        return found

    def text(self, node: "RObject") -> str | None:
        from rdata.conversion import convert_char

        text = convert_char(node, default_encoding=self.encoding)
        if isinstance(text, bytes):
            raise SqlirtError(
                f"The texts of {self.label} are not {self.encoding}. "
                "Name their encoding, as in --encoding cp1252."
            )
        return text
