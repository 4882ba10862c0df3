"""Responses that a Stata or SPSS file labels: "Support" may stand wherever its code would."""

from collections.abc import Mapping
from dataclasses import replace

from sqlirt.ingest.encode.columns import matches
from sqlirt.spec import Votes
from sqlirt.spec.votes import code_text

Coding = list[list[str]]


def with_coded_responses(votes: Votes, labels: Mapping[str, Mapping[str, str]]) -> Votes:
    """Turn labels in yes, no, missing and levels into codes. `labels` is by response column."""
    if not any(labels.values()):
        return votes
    missing = [code for texts in labels.values() for code in _codes(votes.missing_codes, texts)]
    votes = replace(votes, missing=list(dict.fromkeys(missing)))
    if not votes.wide:
        [texts] = labels.values()
        by_item = {item: _coded(coding, texts) for item, coding in votes.item_codings.items()}
        return _with_codings(votes, _common(votes, texts), by_item)

    own = {column: _own_coding(votes, column) for column in labels}
    by_item = {column: _coded(coding, labels[column]) for column, coding in own.items() if coding}
    rest = {column: _common(votes, labels[column]) for column in labels if not own[column]}
    common = next(iter(rest.values()), votes.common_coding)
    # Where 1 is "Support" in one column and "Oppose" in the next, each keeps its own meaning.
    by_item |= {column: coding for column, coding in rest.items() if coding != common}
    if by_item and len(common) > 2:
        return replace(votes, levels=by_item | rest)
    return _with_codings(votes, common, by_item)


def _with_codings(votes: Votes, common: Coding, by_item: dict[str, Coding]) -> Votes:
    if isinstance(votes.levels, list) and not by_item:
        return replace(votes, levels=common)
    return replace(votes, no=common[0], yes=common[1], levels=by_item or None)


def _common(votes: Votes, texts: Mapping[str, str]) -> Coding:
    if votes.yes or isinstance(votes.levels, list):
        return _coded(votes.common_coding, texts)
    # With no codes given, plain words among the labels count for more than 0 and 1 do.
    worded = [
        [code for code, text in texts.items() if code_text(text) in level]
        for level in votes.common_coding
    ]
    return worded if all(worded) else votes.common_coding


def _own_coding(votes: Votes, column: str) -> Coding | None:
    codings = votes.item_codings
    patterns = (item for item in codings if matches(column, item))
    return codings.get(column) or codings.get(next(patterns, ""))


def _coded(coding: Coding, texts: Mapping[str, str]) -> Coding:
    return [_codes(level, texts) for level in coding]


def _codes(words: list[str], texts: Mapping[str, str]) -> list[str]:
    """A word that is a code already stays one, even where it is also another code's label."""
    return [
        code
        for word in words
        for code in (
            word not in texts and [code for code, text in texts.items() if code_text(text) == word]
        )
        or [word]
    ]
