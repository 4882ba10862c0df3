"""Where the votes are, and what their columns and codes mean."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from numbers import Integral
from typing import Any

from sqlirt.errors import SqlirtError, listed
from sqlirt.limits import MAX_LEVELS
from sqlirt.spec import parsers
from sqlirt.spec.settings import setting
from sqlirt.spec.values import from_keywords, is_number, key_text, whole_number

Names = str | Sequence[str]

ROLES = ("name", "party", "ideology")

# What counts as no and as yes where no codes are given.
PLAIN_CODES = (
    ("0", "false", "no", "n", "nay", "oppose", "against", "disagree"),
    ("1", "true", "yes", "y", "yea", "aye", "support", "for", "agree"),
)


@dataclass(frozen=True)
class Votes:
    """A table, view or SELECT of votes. `docs/votes.md` describes each setting.

    `wide` names the item columns of a table with one row a subject, by name or by a pattern
    such as "CC18_*". Its rows are numbered from 1 where it has no `subject` column.
    """

    source: str = setting(
        MISSING,
        "A table, view, SELECT or loaded source. By default, votes.",
        "TABLE",
        also=("votes",),
    )
    _: KW_ONLY
    subject: Names = setting("subject", "The key of a subject.", "COLUMNS")
    item: Names = setting("item", "The key of an item.", "COLUMNS")
    response: str = setting("response", "The response.", "COLUMN")
    wide: Names | None = setting(
        None, "The items of a table with one row a subject; patterns like 'q*'.", "COLUMNS"
    )
    where: str | None = setting(None, "A condition that picks the votes.", "SQL")
    yes: Any = setting(None, "The codes for yes, as in 1,2,3.", "CODES")
    no: Any = setting(None, "The codes for no.", "CODES")
    missing: Any = setting(None, "The codes for no response.", "CODES")
    levels: Sequence[Any] | Mapping[Any, Sequence[Any]] | None = setting(
        None, "Ordered codes, lowest first: 1,2,3, or ITEM=1,2,3.", "CODES", parser=parsers.levels
    )
    term: str | None = setting(None, "The period.", "COLUMN")
    term_order: Sequence[Any] | None = setting(
        None, "The terms, earliest first, where their order is not evident.", "TERMS"
    )
    weight: str | None = setting(None, "A survey weight.", "COLUMN")
    latest: str | None = setting(None, "Its highest value settles repeated votes.", "COLUMN")
    subjects: str | None = setting(None, "A table of subjects, joined on the key.", "TABLE")
    items: str | None = setting(None, "A table of items, joined on the key.", "TABLE")
    name: str | None = setting(None, "A subject's name.", "COLUMN")
    party: str | None = setting(None, "A subject's party.", "COLUMN")
    ideology: str | None = setting(None, "A subject's ideology label.", "COLUMN")
    attributes: Names | None = setting(None, "More labels of subjects to store.", "COLUMNS")
    item_attributes: Names | None = setting(None, "Labels of items to store.", "COLUMNS")
    value_labels: Mapping[str, Mapping[Any, str]] | None = setting(
        None, "A code's text, as in pid3:1=Democrat.", "LABEL", parser=parsers.value_labels
    )
    user_missing: Mapping[str, Any] | None = setting(
        None,
        "A column's own missing codes, as in age=998,999. Listing one as an answer counts first.",
        "CODES",
        parser=parsers.one_or_each(parsers.numbers),
    )
    drop_items: str | None = setting(
        None, "A column with the reason to leave an item out, and NULL to keep it.", "COLUMN"
    )
    min_bridges: int | None = setting(None, "The fewest shared subjects that connect two groups.")
    max_lost: float | None = setting(
        None, "The share of votes that may lack a key, or be replaced by later ones.", "SHARE"
    )

    def __post_init__(self) -> None:
        _check_text("source", self.source)
        _check_text("response", self.response)
        for name in (
            "where",
            "term",
            "weight",
            "latest",
            "subjects",
            "items",
            "drop_items",
            *ROLES,
        ):
            if getattr(self, name) is not None:
                _check_text(name, getattr(self, name))
        tidy: dict[str, Any] = {
            "subject": _key("subject", self.subject),
            "item": _key("item", self.item),
            "levels": _levels(self.levels),
            "value_labels": _value_labels(self.value_labels),
            "user_missing": _user_missing(self.user_missing),
            "term_order": _term_order(self.term_order),
        }
        for name in ("wide", "attributes", "item_attributes"):
            tidy[name] = _names(name, getattr(self, name)) or None
        for name in ("yes", "no", "missing"):
            tidy[name] = _codes(getattr(self, name)) or None
        if self.min_bridges is not None:
            tidy["min_bridges"] = whole_number("min_bridges", self.min_bridges, 1, 1000)
        if self.max_lost is not None and not (is_number(self.max_lost) and 0 <= self.max_lost <= 1):
            raise SqlirtError(f"max_lost is {self.max_lost!r}. Give a share from 0 to 1.")
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        self._check_combination()

    @property
    def subject_columns(self) -> list[str]:
        return _names("subject", self.subject)

    @property
    def item_columns(self) -> list[str]:
        return _names("item", self.item)

    @property
    def missing_codes(self) -> list[str]:
        return [code_text(code) for code in self.missing or ()]

    @property
    def common_coding(self) -> list[list[str]]:
        """The codes of each level, lowest first, for items without levels of their own."""
        if isinstance(self.levels, list):
            return _coding(self.levels)
        if self.yes:
            return _coding([self.no, self.yes])
        missing = self.missing_codes
        return [[code for code in level if code not in missing] for level in PLAIN_CODES]

    @property
    def item_codings(self) -> dict[str, list[list[str]]]:
        """The same for each item, or pattern of items, that `levels` names."""
        by_item = self.levels if isinstance(self.levels, Mapping) else {}
        return {item: _coding(levels) for item, levels in by_item.items()}

    def to_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_dict(cls, keywords: Mapping[str, Any]) -> "Votes":
        if "source" not in keywords:
            raise SqlirtError("The votes have no source. Name a table or view, or give a SELECT.")
        return from_keywords(cls, keywords)

    def _check_combination(self) -> None:
        if bool(self.yes) != bool(self.no):
            raise SqlirtError("Only one of yes and no has codes. Give both, or neither.")
        if self.yes and isinstance(self.levels, list):
            raise SqlirtError(
                "Both yes and no, and levels, are given for all items. To mix binary and ordinal "
                'items, give levels by item, as in {"q1": [1, 2, 3, 4]}.'
            )
        if self.wide and len(self.item_columns) > 1:
            raise SqlirtError("The items of a wide table are its columns. Leave out item.")
        for coding in (self.common_coding, *self.item_codings.values()):
            codes = [code for level in (*coding, set(self.missing_codes)) for code in level]
            if twice := sorted({code for code in codes if codes.count(code) > 1}):
                raise SqlirtError(
                    f"The code {listed(twice)} has two meanings. "
                    "List each code once among yes, no, missing and levels."
                )


def code_text(code: object) -> str:
    """Spell a response code so that letter case, surrounding spaces and 1.0 for 1 do not count."""
    return key_text(str(code).strip().lower())


def _check_text(name: str, value: object) -> None:
    if not isinstance(value, str) or not value.strip():
        shown = repr(value) if isinstance(value, str | int | list | None) else type(value).__name__
        wanted = {
            "source": "the name of a table or view, or a SELECT; sqlirt.estimate fits a frame",
            "subjects": "the name of a table or view, or a SELECT",
            "items": "the name of a table or view, or a SELECT",
            "where": "a SQL condition",
        }.get(name, "the name of a column")
        raise SqlirtError(f"{name} is {shown}. Give {wanted}.")


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _names(name: str, value: Any) -> list[str]:
    names = _as_list(value)
    for entry in names:
        _check_text(name, entry)
    return list(dict.fromkeys(names))


def _key(name: str, value: Any) -> str | list[str]:
    columns = _names(name, value) or [name]
    return columns[0] if len(columns) == 1 else columns


def _codes(value: Any) -> list[Any]:
    """Codes as JSON keeps them. NULL and NaN are always missing, so they need no entry."""
    codes = [_storable(code) for code in _as_list(value) if code is not None and code == code]
    return sorted(codes, key=str) if isinstance(value, set | frozenset) else codes


def _storable(code: Any) -> Any:
    if isinstance(code, str | bool):
        return code
    if is_number(code):
        return int(code) if isinstance(code, Integral) else float(code)
    if isinstance(code, Iterable):
        raise SqlirtError(f"{code!r} is no response code. Give numbers, texts or booleans.")
    return str(code)


def _coding(levels: Sequence[Any]) -> list[list[str]]:
    return [list(dict.fromkeys(map(code_text, _as_list(level)))) for level in levels]


def _levels(value: Any) -> list[Any] | dict[str, list[Any]] | None:
    if value is None:
        return None
    if not isinstance(value, Mapping):
        return _ordered_codes("levels", value)
    return {
        key_text(item): _ordered_codes(f"levels of item {item!r}", levels)
        for item, levels in value.items()
    } or None


def _ordered_codes(name: str, value: Any) -> list[Any]:
    levels = [_codes(level) for level in _as_list(value)]
    if isinstance(value, set | frozenset) or not (2 <= len(levels) <= MAX_LEVELS and all(levels)):
        shown = repr(value) if len(levels) <= MAX_LEVELS else f"{len(levels):,} codes long"
        raise SqlirtError(
            f"{name} is {shown}. Give a list of 2 to {MAX_LEVELS} codes, lowest first. "
            "An inner list makes several codes one level."
        )
    return [level[0] if len(level) == 1 else level for level in levels]


def _term_order(value: Any) -> list[str] | None:
    terms = [key_text(term) for term in _as_list(value)]
    if isinstance(value, set | frozenset) or len(set(terms)) < len(terms):
        raise SqlirtError(f"term_order is {value!r}. List each term once, earliest first.")
    return terms or None


def _user_missing(value: Any) -> dict[str, list[str]] | None:
    if not value:
        return None
    if not isinstance(value, Mapping):
        raise SqlirtError(
            f'user_missing is {value!r}. Give each column its codes, as in {{"age": [998, 999]}}.'
        )
    return {str(column): list(map(key_text, _codes(codes))) for column, codes in value.items()}


def _value_labels(value: Any) -> dict[str, dict[str, str]] | None:
    if not value:
        return None
    if not isinstance(value, Mapping) or not all(isinstance(v, Mapping) for v in value.values()):
        raise SqlirtError(
            f"value_labels is {value!r}. Give the texts of each column's codes, "
            'as in {"pid3": {1: "Democrat", 2: "Republican"}}.'
        )
    return {
        str(column): {key_text(code): str(text) for code, text in texts.items()}
        for column, texts in value.items()
    }
