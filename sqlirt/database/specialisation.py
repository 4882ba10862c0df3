"""A store's macros leave out what none of its versions needs, since DuckDB plans every line.

In `sql/macros`, `{if logit or ordinal} A {else} B {end}` is A in a store that meets either
condition, and otherwise B, which may be left out. A must answer for every version. A macro that is
left with no body is not defined.
"""

import re
from collections.abc import Collection
from functools import cache

from sqlirt.likelihoods import OCCURRENCE_NAMES

_LIKELIHOOD = "(specification ->> '$.model.likelihood')"

# Each holds for a store where it does for any line of `versions`.
CONDITIONS = {
    "several_dims": "dims > 1",
    "named_dims": "EXISTS (FROM {irt}.dimensions)",
    "logit": "link <> 'probit'",
    "ordinal": "ordinal",
    "extras": f"{_LIKELIHOOD} <> 'cumulative'",
    "occurrences": f"{_LIKELIHOOD} IN {OCCURRENCE_NAMES}",
    "dynamic": "dynamic",
    "pooled": "n_terms > 0 AND NOT dynamic",
    "weighted": "weighted",
    "draws": "draws_stored",
    "no_draws": "NOT draws_stored",
    "exact_draws": "EXISTS (FROM {irt}._theta_draws)",
    "evidence": "EXISTS (FROM {irt}._evidence)",
    "term_errors": "EXISTS (FROM {irt}._term_errors)",
    "stored_changes": "EXISTS (FROM {irt}._own_votes)",
}

MET = "SELECT {} FROM {{irt}}.versions".format(
    ", ".join(f"bool_or({condition})" for condition in CONDITIONS.values())
)

_MARKER = re.compile(r"\{(if [a-z_ ]+|else|end)\}")
_NO_BODY = re.compile(r"\)\s+AS(\s+TABLE)?\s*$")


@cache
def conditions_in(sql: str) -> frozenset[str]:
    return frozenset(name for marker in _MARKER.findall(sql) for name in _names(marker))


def specialised(sql: str, met: Collection[str] = CONDITIONS) -> str:
    """One statement, for a store that meets these conditions."""
    if not conditions_in(sql):
        return sql
    first, *rest = _MARKER.split(sql)
    kept, is_open = [first], list[bool]()
    for marker, text in zip(rest[::2], rest[1::2], strict=True):
        if marker == "else":
            is_open[-1] = not is_open[-1]
        elif marker == "end":
            is_open.pop()
        else:
            is_open.append(any(name in met for name in _names(marker)))
        kept += [text] if all(is_open) else []
    return "" if _NO_BODY.search(found := "".join(kept)) else found


def _names(marker: str) -> list[str]:
    return marker.split()[1::2]
