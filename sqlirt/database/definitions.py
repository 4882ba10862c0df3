"""The statements that make a store, read from the files of `sql/`.

The files of `sql/formats/N` take the tables from format N - 1 to N. Those of `sql/macros` hold
definitions, which are replaced whenever their text changes. All are written for a schema named
`irt`. A macro whose name starts with an underscore is private.

A semicolon at the end of a line ends a statement. So the files are split without the lexer, and a
write that only changes the stamp reads no more than the first words of each statement.
"""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from itertools import islice

from sqlirt.database.comments import help_macro, help_sources, macro_comments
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
_COMMENT_LINE = re.compile(r"^ *--.*\n", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Statement:
    text: str

    @cached_property
    def tokens(self) -> Tokens:
        return tokens(self.text)

    @cached_property
    def kind(self) -> str:
        """TABLE, VIEW, MACRO or MACRO TABLE, and empty where it creates nothing."""
        if self._head[:1] != ["CREATE"]:
            return ""
        if self._head[1] != "MACRO":
            return self._head[1]
        following = islice(words(self._opening[self._brackets[1] :]), 2)
        return "MACRO TABLE" if list(following) == ["AS", "TABLE"] else "MACRO"

    @property
    def is_macro(self) -> bool:
        return self._head[:2] == ["CREATE", "MACRO"]

    @cached_property
    def target(self) -> str:
        """The first object of the store that it names."""
        head = self._head
        return head[head.index("irt") + 2].strip('"') if "irt" in head[:-2] else ""

    @property
    def name(self) -> str:
        """What it creates."""
        return self.target if self._head[:1] == ["CREATE"] else ""

    @property
    def is_public_macro(self) -> bool:
        return not self.name.startswith("_") and self.kind == "MACRO TABLE"

    @property
    def is_comment_on_macro(self) -> bool:
        return self._head[:3] == ["COMMENT", "ON", "MACRO"]

    @property
    def entries(self) -> list[str]:
        """The names in its first brackets: a macro's parameters, or a table's columns."""
        return self._brackets[0]

    @property
    def signature(self) -> Tokens:
        return self._opening[: self._brackets[1]]

    @property
    def parameters(self) -> str:
        """A macro's, with their defaults, as they are written."""
        return " ".join("".join(self.signature).partition("(")[2].rpartition(")")[0].split())

    @property
    def body(self) -> Tokens:
        return self.tokens[self._brackets[1] :]

    @cached_property
    def _head(self) -> list[str]:
        first = islice(words(tokens(self.text.partition("(")[0])), _LONGEST_HEAD)
        return [word for word in first if word not in _MODIFIERS]

    @cached_property
    def _opening(self) -> Tokens:
        return tokens("".join(self.text.partition(" AS TABLE")[:2]))

    @cached_property
    def _brackets(self) -> tuple[list[str], int]:
        names: list[str] = []
        depth, is_first = 0, False
        for at, token in enumerate(self._opening):
            if not (word := token.strip()):
                continue
            depth += _DEPTHS.get(word, 0)
            if word == ")" and depth == 0:
                return names, at + 1
            names += [word.strip('"')] if is_first else []
            is_first = depth == 1 and word in ("(", ",")
        return [], len(self._opening)


Statements = tuple[Statement, ...]


@cache
def statements(file: str) -> Statements:
    parts = _COMMENT_LINE.sub("", _source(file)).split(";\n")
    return tuple(Statement(text) for part in parts if (text := part.strip()))


@cache
def steps(to_format: int) -> Statements:
    folder = f"formats/{to_format}"
    return tuple(step for file in _files(folder) for step in statements(f"{folder}/{file}"))


@cache
def definitions() -> Statements:
    parameters = {entry.name: entry.parameters for entry in _written() if entry.is_public_macro}
    return (*without_help(), Statement(help_macro(parameters)), *_comments(["help"]))


@cache
def without_help() -> Statements:
    """All but the macro `help`, which takes long to put together and carries no stamp."""
    return (*_written(), *_comments(entry.name for entry in _written() if entry.is_public_macro))


@cache
def digest(written: Statements | None = None) -> str:
    """Of these definitions, or of the usual ones."""
    texts = [entry.text for entry in written or _written()] + help_sources()
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]


@cache
def _written() -> Statements:
    between = (file for file in _files("macros") if file not in _LAST)
    ordered = dict.fromkeys([*_HELPERS_FIRST, *between, *_LAST])
    return tuple(statement for file in ordered for statement in statements(f"macros/{file}"))


def _comments(macros: Iterable[str]) -> Statements:
    return tuple(map(Statement, macro_comments(macros)))


def _source(file: str) -> str:
    return filled_in(resources.files("sqlirt.sql").joinpath(file).read_text(encoding="utf-8"))


def _files(folder: str) -> list[str]:
    return sorted(entry.name for entry in resources.files("sqlirt.sql").joinpath(folder).iterdir())
