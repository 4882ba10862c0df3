"""All that a version needs to be fitted again, and how new settings combine with stored ones."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from typing import Any, TypeVar

from sqlirt.database.history import FIRST_RELEASE, VersionRecord
from sqlirt.database.tokens import quoted_texts
from sqlirt.errors import SqlirtError, listed
from sqlirt.likelihoods import OCCURRENCES
from sqlirt.spec import EM, METHODS, Auto, Method, Model, Votes, method_from_dict
from sqlirt.spec.policy import Policy
from sqlirt.spec.values import one_of, refuse_address

# As in a connection string or a URL that a SELECT hands to one of DuckDB's readers.
_PASSWORD = re.compile(r"(?i)\b(password|secret\w*)=[^\s']|://[^\s'/:]+:[^\s'/]+@")
_ADDRESS = re.compile(r"\s*(\w+:)+(//)?[^\s'/:]+:[^\s']+@")

Part = TypeVar("Part", bound=Votes | Model | Method | Policy)


@dataclass(frozen=True)
class Family:
    """Models fitted with `by=`. `whole` is the specification before the split."""

    name: str
    column: str
    whole: "Specification"
    defined_at: str

    def member(self, value: str, votes: Votes) -> tuple[str, "Specification"]:
        return f"{self.name}/{value}", replace(self.whole, votes=votes, family=self)


@dataclass(frozen=True)
class Specification:
    """`frames` names the settings of the votes that stood for frames, which are not kept.

    `declared` is the digest of the row of `irt.specifications` that it was made from.
    """

    votes: Votes
    model: Model
    method: Method
    frames: tuple[str, ...] = ()
    family: Family | None = None
    declared: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for key in ("source", "subjects", "items", "where"):
            refuse_password(key, getattr(self.votes, key) or "")

    def owners(self, model: str) -> list[str]:
        """The names that a model goes by: its own, and then its family's."""
        return [model, self.family.name] if self.family else [model]

    @property
    def keywords(self) -> dict[str, Any]:
        """The settings that are not at their defaults, as a row of its model or family has them."""
        if self.family:
            return self.family.whole.keywords | {"by": self.family.column}
        stored = self.to_dict()
        defaults = Specification(Votes("votes"), Model(), type(self.method)()).to_dict()
        defaults["votes"]["source"], defaults["method"]["method"] = None, Auto.name
        defaults["model"]["dims"] = Model(
            classes=self.model.classes, loadings=self.model.loadings
        ).dims
        return {
            key: value
            for part in ("votes", "model", "method")
            for key, value in stored[part].items()
            if value != defaults[part][key]
        }

    def to_dict(self) -> dict[str, Any]:
        stored: dict[str, Any] = {
            part: getattr(self, part).to_dict() for part in ("votes", "model", "method")
        }
        if self.frames:
            stored["frames"] = self.frames
        if self.declared:
            stored["declared"] = self.declared
        if self.family:
            stored["family"] = vars(self.family) | {"whole": self.family.whole.to_dict()}
        # As it will be read back, so that the two compare equal.
        return dict(json.loads(json.dumps(stored, default=lambda number: number.item())))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Specification":
        family = stored.get("family")
        return cls(
            Votes.from_dict(stored["votes"]),
            Model.from_dict(stored["model"]),
            method_from_dict(stored["method"]),
            tuple(stored.get("frames", ())),
            Family(**family | {"whole": cls.from_dict(family["whole"])}) if family else None,
            stored.get("declared"),
        )

    @classmethod
    def to_refit(cls, record: VersionRecord) -> "Specification":
        """What a version asked for. The first release stored its defaults as values."""
        stored = cls.from_dict(record.specification)
        return stored._with_defaults_open() if record.sqlirt_version == FIRST_RELEASE else stored

    def _with_defaults_open(self) -> "Specification":
        model, method, family = self.model, self.method, self.family
        # Priors of single subjects and the prior's scale have their meaning from `item_sd`.
        sets_scale = model.scale == "prior" or model.subject_priors
        if model.item_sd == model.response_function.link.published_item_sd and not sets_scale:
            model = replace(model, item_sd=None)
        model = replace(model, keep_unanimous=model.keep_unanimous or None)
        if isinstance(method, EM):
            method = Auto(**vars(method))
        family = family and replace(family, whole=family.whole._with_defaults_open())
        return replace(self, model=model, method=method, family=family)


@dataclass(frozen=True)
class Settings:
    """Loose keywords, sorted by the part that takes them."""

    votes: dict[str, Any]
    model: dict[str, Any]
    method: dict[str, Any]
    policy: dict[str, Any]

    @classmethod
    def sort(cls, keywords: Mapping[str, Any]) -> "Settings":
        methods = [name for kind in METHODS.values() for name in _names(kind)]
        parts = [_names(Votes), _names(Model), methods, _names(Policy)]
        known = [name for part in parts for name in part]
        for name in keywords:
            if name not in known:
                close = get_close_matches(name, known, 1)
                remedy = f"Did you mean {close[0]!r}?" if close else "See `sqlirt fit --help`."
                raise SqlirtError(f"There is no setting {name!r}. {remedy}")
        return cls(*({k: v for k, v in keywords.items() if k in part} for part in parts))


def refuse_password(what: str, sql: str) -> None:
    if _ADDRESS.match(sql) or any(map(_PASSWORD.search, quoted_texts(sql))):
        raise SqlirtError(
            f"{what} seems to hold a password, and would be stored with each version. "
            "Keep the password in a DuckDB secret or in the environment."
        )


def check_name(name: Any) -> None:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        shown = repr(name) if isinstance(name, str) else type(name).__name__
        raise SqlirtError(f'The name of the model is {shown}. Give a text, such as "senate".')
    refuse_address("The model", name)


def chosen_method(given: Any, stored: Method | None, changes: Mapping[str, Any]) -> Method:
    """`given` is a method, the name of one, or None for the stored one."""
    method = stored or Auto()
    if isinstance(given, str):
        one_of("method", given.lower(), tuple(METHODS))
        kind = METHODS[given.lower()]
        method = method if isinstance(method, kind) else kind()
    elif given is not None:
        if not isinstance(given, Method):
            raise SqlirtError(f"method is {given!r}. Give Auto(), EM() or Gibbs().")
        method = given
    if foreign := [name for name in changes if name not in _names(type(method))]:
        other = next(name for name, kind in METHODS.items() if foreign[0] in _names(kind))
        raise SqlirtError(
            f"The method is {type(method).__name__}, which does not take {listed(foreign)}. "
            f"Leave that out, or choose the method {other!r}."
        )
    if not isinstance(given, Method) and changes.get("cluster") is not None:
        changes = {"threads": None, **changes}  # stored threads are for runs on this machine
    return changed(method, changes)


def changed(part: Part, changes: Mapping[str, Any]) -> Part:
    """None puts a setting back to its default."""
    defaults = {entry.name: entry.default for entry in fields(part)}
    values: Any = {key: defaults[key] if new is None else new for key, new in changes.items()}
    if isinstance(part, Model) and not (part.inattentive and part.dims):
        # dims follows classes as they come or go, unless it is given too.
        is_toggled = bool(values.get("classes", part.classes)) != bool(part.classes)
        values = ({"dims": None} if is_toggled else {}) | values
    if isinstance(part, Model) and "loadings" in values and (values["loadings"] or part.loadings):
        values = {"dims": None} | values  # as it does the named dimensions
    if isinstance(part, Model) and values.get("likelihood", part.likelihood) != part.likelihood:
        has_own_link = part.occurrence or values["likelihood"] in OCCURRENCES
        values = ({"link": None} if has_own_link else {}) | values
    return replace(part, **values)


def _names(part: type) -> list[str]:
    return [entry.name for entry in fields(part)]
