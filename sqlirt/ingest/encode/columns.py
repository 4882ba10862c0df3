"""Finds the columns that a specification names. As in SQL, letter case does not count."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from sqlirt.errors import SqlirtError, listed
from sqlirt.spec import Model, Votes
from sqlirt.spec.votes import ROLES


def find(name: str, columns: Collection[str]) -> str | None:
    if name in columns:
        return name
    return next((column for column in columns if column.lower() == name.lower()), None)


def require(name: str, purpose: str, columns: Collection[str], place: str = "the votes") -> str:
    if found := find(name, columns):
        return found
    close = get_close_matches(name, list(columns), 1)
    remedy = f"Did you mean {close[0]!r}? " if close else "Name one that is there. "
    if name == purpose and purpose in ("subject", "item", "response"):  # nothing was named
        remedy = (
            f"{remedy if close else ''}Where a row is a vote, name the columns with subject, item "
            "and response. Where each item is a column, name those with wide. Where each subject "
            "is one, load the file with subjects_in_columns. "
        )
    raise SqlirtError(
        f"There is no column {name!r} in {place}, for {purpose}. "
        f"{remedy}The columns are {listed(columns, 30)}."
    )


def subject_labels(votes: Votes, model: Model) -> dict[str, str]:
    """The column of each label of subjects: those that the votes list, and the model's."""
    labels = {role: column for role in ROLES if (column := getattr(votes, role))}
    for column in votes.attributes or ():
        if labels.setdefault(column, column).lower() != column.lower():
            raise SqlirtError(
                f"The attribute {column!r} has the name of the label {column}={labels[column]!r}. "
                "Rename the column in a SELECT, or leave it out of attributes."
            )
    return labels | {name: name for name in model.label_names if name not in labels}


def check_value_labels(votes: Votes, columns: Collection[str]) -> None:
    """A column that is there but unused may keep its texts, so that a label can be unset."""
    for name in votes.value_labels or ():
        if not find(name, (*ROLES, *votes.item_columns, votes.response)):
            require(name, "value_labels", columns)


def label_roles(votes: Votes) -> dict[str, str]:
    return {column: role for role in ROLES if (column := getattr(votes, role))}


def with_roles_by_name(votes: Votes, columns: Collection[str], given: Collection[str]) -> Votes:
    """A frame's column called `term`, `weight` or like a label has that role, unless `given`."""
    taken = [*votes.subject_columns, *votes.item_columns, votes.response, *(votes.wide or ())]
    found: dict[str, Any] = {
        role: column
        for role in ("term", "weight", *ROLES)
        if (column := find(role, columns)) and role not in given and not getattr(votes, role)
        if role == "term" or not find(role, taken)
    }
    return replace(votes, **found)


def term_column(votes: Votes, model: Model, columns: Collection[str]) -> str | None:
    if votes.term or not model.is_dynamic:
        return votes.term
    if found := find("term", columns):
        return found
    raise SqlirtError(
        "A dynamic model needs the term of each vote. Name its column with term, "
        "or leave out walk_variance."
    )


@dataclass(frozen=True)
class WideLayout:
    items: list[str]
    is_numbered: bool  # there is no id column, so a row's number is its subject


def wide_layout(votes: Votes, model: Model, columns: Collection[str]) -> WideLayout:
    """A pattern passes over the columns that have another use."""
    taken = {
        name.lower() for name in _used_by_subjects(votes, model, term_column(votes, model, columns))
    }
    free = [column for column in columns if column.lower() not in taken]
    items: list[str] = []
    for entry in votes.wide or ():
        if find(entry, columns) or not is_pattern(entry):
            items.append(require(entry, "an item", columns))
        elif found := [column for column in free if matches(column, entry)]:
            items += found
        else:
            raise SqlirtError(
                f"No item column matches {entry!r}. Change the pattern: "
                f"the columns are {listed(columns, 30)}."
            )
    is_numbered = votes.subject == "subject" and not find("subject", columns)
    return WideLayout(list(dict.fromkeys(items)), is_numbered)


def _used_by_subjects(votes: Votes, model: Model, term: str | None) -> list[str]:
    labels = subject_labels(votes, model).values()
    return list(filter(None, (*votes.subject_columns, *labels, term, votes.weight, votes.latest)))


def is_pattern(text: str) -> bool:
    return any(sign in text for sign in "*?[")


def matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name.lower(), pattern.lower())


def long_names(votes: Votes, model: Model, term: str | None) -> list[str]:
    """What the item and the response are called once a wide table is long."""
    in_use = _used_by_subjects(votes, model, term)
    names = [votes.item_columns[0], votes.response]
    for setting, name in zip(("item", "response"), names, strict=True):
        if find(name, in_use):
            raise SqlirtError(
                f"The wide table's column {name!r} is in use, and its {setting}s would get the "
                f"same name. Give {setting} another."
            )
    return names
