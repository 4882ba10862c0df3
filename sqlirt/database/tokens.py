"""SQL as DuckDB's own lexer splits it, so that no text or comment is taken for a name."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import duckdb

# Each token keeps the white space that follows it.
Tokens = tuple[str, ...]


def tokens(sql: str) -> Tokens:
    """Without the comments."""
    encoded = sql.encode(errors="replace")  # the lexer counts bytes
    starts = [*duckdb.tokenize(encoded.decode()), (len(encoded), None)]
    return tuple(
        " " if kind == duckdb.token_type.comment else encoded[start:end].decode()
        for (start, kind), (end, _) in pairwise(starts)
    )


def words(sql: Tokens) -> Iterator[str]:
    """The tokens without white space."""
    return filter(None, map(str.strip, sql))


def quoted_texts(sql: str) -> list[str]:
    """The strings and the quoted names, with their quotes."""
    return [word for word in words(tokens(sql)) if any(mark in word for mark in "'\"$")]


def renamed(sql: Tokens, schema: str, new_name: Callable[[str, bool], str | None]) -> Tokens:
    """Replace each `schema.name` by `new_name(name, is_called)`, unless that is None."""
    spellings = (schema, '"' + schema.replace('"', '""') + '"')
    result = list(sql)
    for at in (at for at, token in enumerate(sql[:-2]) if token in spellings):
        if sql[at + 1] == ".":
            name = sql[at + 2].rstrip()
            is_called = "".join(sql[at + 3 : at + 4]).startswith("(")
            if (new := new_name(name.strip('"'), is_called)) is not None:
                result[at : at + 3] = "", "", new + sql[at + 2][len(name) :]
    return tuple(result)
