"""The statements that make a store, read from the files of `sql/`.

The files of `sql/formats/N` take the tables from format N - 1 to N. Those of `sql/macros` hold
definitions, which are replaced whenever their text changes. All are written for a schema named
`irt`. A macro whose name starts with an underscore is private.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from itertools import islice

from sqlirt.database.comments import help_statements
from sqlirt.database.tokens import Tokens, tokens, words
from sqlirt.likelihoods.sql import filled_in

# DuckDB wants a macro's helpers to exist first. Files that are not named here go between.
_HELPERS_FIRST = (
    *("storage.sql", "lookup.sql", "distributions.sql", "links.sql", "likelihoods.sql"),
    *("draws.sql", "posterior.sql", "residuals.sql", "occurrences.sql"),
)
_LAST = ("mixtures.sql", "mixtures_by_group.sql")

_MODIFIERS = ("OR", "REPLACE", "IF", "NOT", "EXISTS")
_LONGEST_HEAD = 12  # words, as in CREATE OR REPLACE TABLE IF NOT EXISTS irt . name
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


@dataclass(frozen=True, eq=False)
class Statement:
    tokens: Tokens

    @classmethod
    def of(cls, text: str) -> "Statement":
        return cls(tokens(text))

    @cached_property
    def text(self) -> str:
        return "".join(self.tokens).strip()

    @cached_property
    def kind(self) -> str:
        """TABLE, VIEW, MACRO or MACRO TABLE, and empty where it creates nothing."""
        if self._head[:1] != ["CREATE"]:
            return ""
        if self._head[1] != "MACRO":
            return self._head[1]
        returns_table = list(islice(words(self.body), 2)) == ["AS", "TABLE"]
        return "MACRO TABLE" if returns_table else "MACRO"

    @cached_property
    def target(self) -> str:
        """The first object of the store that it names."""
        head = self._head
        return head[head.index("irt") + 2].strip('"') if "irt" in head[:-2] else ""

    @property
    def name(self) -> str:
        """What it creates."""
        return self.target if self.kind else ""

    @property
    def is_public_macro(self) -> bool:
        return self.kind == "MACRO TABLE" and not self.name.startswith("_")

    @property
    def is_comment_on_macro(self) -> bool:
        return self._head[:3] == ["COMMENT", "ON", "MACRO"]

    @property
    def entries(self) -> list[str]:
        """The names in its first brackets: a macro's parameters, or a table's columns."""
        return self._brackets[0]

    @property
    def signature(self) -> Tokens:
        return self.tokens[: self._brackets[1]]

    @property
    def parameters(self) -> str:
        """A macro's, with their defaults, as they are written."""
        return " ".join("".join(self.signature).partition("(")[2].rpartition(")")[0].split())

    @property
    def body(self) -> Tokens:
        return self.tokens[self._brackets[1] :]

    @cached_property
    def _head(self) -> list[str]:
        first = islice(words(self.tokens), _LONGEST_HEAD)
        return [word for word in first if word not in _MODIFIERS]

    @cached_property
    def _brackets(self) -> tuple[list[str], int]:
        names: list[str] = []
        depth, is_first = 0, False
        for at, token in enumerate(self.tokens):
            if not (word := token.strip()):
                continue
            depth += _DEPTHS.get(word, 0)
            if word == ")" and depth == 0:
                return names, at + 1
            names += [word.strip('"')] if is_first else []
            is_first = depth == 1 and word in ("(", ",")
        return [], len(self.tokens)


Statements = tuple[Statement, ...]


@cache
def statements(file: str) -> Statements:
    source = filled_in(resources.files("sqlirt.sql").joinpath(file).read_text(encoding="utf-8"))
    return tuple(Statement(part) for part in _split(tokens(source)) if any(words(part)))


@cache
def steps(to_format: int) -> Statements:
    folder = f"formats/{to_format}"
    return tuple(step for file in _files(folder) for step in statements(f"{folder}/{file}"))


@cache
def definitions() -> Statements:
    between = (file for file in _files("macros") if file not in _LAST)
    ordered = dict.fromkeys([*_HELPERS_FIRST, *between, *_LAST])
    written = [statement for file in ordered for statement in statements(f"macros/{file}")]
    parameters = {entry.name: entry.parameters for entry in written if entry.is_public_macro}
    return (*written, *map(Statement.of, help_statements(parameters)))


@cache
def digest(written: Statements) -> str:
    return hashlib.sha256("\n".join(entry.text for entry in written).encode()).hexdigest()[:16]


def _split(script: Tokens) -> Iterator[Tokens]:
    start = 0
    for at in (at for at, token in enumerate(script) if token[0] == ";"):
        yield script[start:at]
        start = at + 1
    yield script[start:]


def _files(folder: str) -> list[str]:
    return sorted(entry.name for entry in resources.files("sqlirt.sql").joinpath(folder).iterdir())
