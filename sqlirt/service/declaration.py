"""A model's row in `irt.specifications`: what it asks for, and how it follows what is published.

A row may leave settings open, as one that names a loaded source does. A version that was fitted
from a row therefore keeps the row's digest, and the row counts as met for as long as that holds.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sqlirt.database import declarations, history
from sqlirt.database.erasure import without_subjects
from sqlirt.database.history import VersionRecord
from sqlirt.database.schema import Schema
from sqlirt.errors import SqlirtError, listed
from sqlirt.service.gates.assertions import check_form
from sqlirt.service.specification import (
    Settings,
    Specification,
    changed,
    check_name,
    chosen_method,
)
from sqlirt.spec import Model, Policy, document

_ROW = "The row in irt.specifications"


@dataclass(frozen=True)
class Declaration:
    name: str
    keywords: dict[str, Any]  # all but those of the policy
    policy: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, name: str, text: str) -> "Declaration":
        check_name(name)
        given = document.read_text(text, _ROW)
        try:
            if for_one_run := [key for key in ("cluster", "publish") if key in given]:
                raise SqlirtError(f"{listed(for_one_run)} belongs to one run. Leave it out.")
            for key in ("by", "source", "subjects", "items"):
                if not isinstance(given.get(key), str | None):
                    raise SqlirtError(f"{key} is {given[key]!r}. Give a text.")
            settings = cls(name, given).settings
            changed(Model(), settings.model)
            chosen_method(given.get("method"), None, settings.method)
            policy = changed(Policy(), settings.policy)
            check_form(policy.assertions)
        except (SqlirtError, TypeError, ValueError) as error:  # JSON can hold any type anywhere
            raise SqlirtError(f"{_ROW} cannot be used. {error}") from error
        keywords = {key: value for key, value in given.items() if key not in settings.policy}
        return cls(name, keywords, {key: getattr(policy, key) for key in settings.policy})

    @classmethod
    def if_sound(cls, name: str, text: str | None) -> "Declaration | None":
        if text is not None:
            with suppress(SqlirtError):
                return cls.parse(name, text)
        return None

    @classmethod
    def find(cls, db: Schema, name: str) -> "Declaration | None":
        """None where there is no row, or a bad one."""
        return cls.if_sound(name, declarations.read(db).get(name))

    @property
    def settings(self) -> Settings:
        return Settings.sort({k: v for k, v in self.keywords.items() if k not in ("by", "method")})

    @property
    def digest(self) -> str:
        text = json.dumps(sorted(self.keywords.items()), default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def is_met_by(self, specification: Specification | None) -> bool:
        if specification is None:
            return False
        return specification.declared == self.digest or specification.keywords == self.keywords

    def refuse_overriding(self, changes: Mapping[str, Any]) -> None:
        """The next refresh would put the row's own value back."""
        stated, wanted = changed(Policy(), self.policy), changed(Policy(), changes)
        both = self.policy.keys() & changes.keys()
        if lost := sorted(key for key in both if getattr(stated, key) != getattr(wanted, key)):
            raise SqlirtError(
                f"The row of {self.name!r} in irt.specifications sets {listed(lost)}. "
                "Change it there, and refresh."
            )

    def write(self, db: Schema) -> None:
        text = json.dumps(self.keywords | self.policy, ensure_ascii=False, default=str)
        declarations.write(db, self.name, text)


def in_force(db: Schema, published: VersionRecord) -> Specification:
    """What a model's row is compared with.

    A member's rollback cannot rewrite the row of its family, so for a member it is the family's
    newest definition that was ever published.
    """
    if "family" not in published.specification:
        return Specification.to_refit(published)
    return Specification.to_refit(max(history.ever_published(db, published.model), key=_defined_at))


def follow(db: Schema, record: VersionRecord, before: VersionRecord | None, is_fit: bool) -> None:
    """Rewrite the row where a fit, or the user's choice of a version, has replaced `before`."""
    specification = Specification.to_refit(record)
    if specification.family:
        is_redefined = not before or _defined_at(before) < _defined_at(record)
        is_news = is_redefined and bool(record.intent and record.intent.command == "fit")
    else:
        earlier = Specification.to_refit(before).keywords if before else None
        is_news = is_fit or earlier != specification.keywords
    if is_news:
        _declare(db, record.model, specification)


def fill_in(db: Schema) -> None:
    """Give a row to each published model that lacks one, as those of format 1 do."""
    declared = set()
    for model in declarations.models_without_row(db):
        with suppress(SqlirtError):  # its own refresh reports it
            record = history.published(db, model)
            assert record is not None
            specification = in_force(db, record)
            if (name := specification.owners(model)[-1]) not in declared:
                declared.add(name)
                _declare(db, model, specification)


def erase_mentions(db: Schema, name: str, keys: Sequence[str]) -> None:
    if not (row := Declaration.find(db, name)):
        return
    model = changed(Model(), row.settings.model).to_dict()
    kept = without_subjects({"model": model, "votes": {}}, keys)["model"]
    if erased := {key: value for key, value in kept.items() if value != model[key]}:
        Declaration(name, row.keywords | erased, row.policy).write(db)


def _declare(db: Schema, model: str, specification: Specification) -> None:
    name = specification.owners(model)[-1]
    row = Declaration.find(db, name)
    if specification.frames:  # which no row can stand for
        declarations.remove(db, name)
    elif not (row and row.is_met_by(specification)):
        Declaration(name, specification.keywords, row.policy if row else {}).write(db)


def _defined_at(record: VersionRecord) -> str:
    return str(record.specification.get("family", {}).get("defined_at", ""))
