"""The state of a model: its published and newest versions, its policy and its family."""

from dataclasses import dataclass, replace

from sqlirt.database import history
from sqlirt.database.history import VersionRecord
from sqlirt.database.intent import Mark
from sqlirt.database.privacy import model_settings
from sqlirt.database.schema import Schema
from sqlirt.errors import SqlirtError
from sqlirt.service.specification import Family, Specification
from sqlirt.spec.policy import Policy
from sqlirt.spec.values import refuse_address


@dataclass(frozen=True)
class ModelState:
    """`attempt` is the newest version that was meant to be published, and `withdrawn` the one
    that a rollback went back from."""

    model: str
    published: VersionRecord | None = None
    newest: VersionRecord | None = None
    attempt: VersionRecord | None = None
    withdrawn: VersionRecord | None = None
    policy: Policy = Policy()  # noqa: RUF009 (it is frozen)

    @classmethod
    def read(cls, db: Schema, model: str) -> "ModelState":
        newest = history.latest(db, model)
        policy = Policy.from_dict(model_settings(db, model))
        if newest is None or newest.published:
            return cls(model, newest, newest, newest, None, policy)
        published, attempt = history.published(db, model), history.last_not_on_trial(db, model)
        return cls(model, published, newest, attempt, history.withdrawn(db, model), policy)

    @property
    def mark(self) -> Mark:
        """Changes when a version is added or published, also in a file made anew."""
        return Mark(*(each.fit_id if each else None for each in (self.published, self.newest)))

    @property
    def to_refresh(self) -> Specification:
        """A refresh follows the published version, so a rollback restores its settings too."""
        record = self.published or self.attempt or self.newest
        assert record is not None
        return Specification.to_refit(record)

    @property
    def to_build_on(self) -> Specification | None:
        """A fit starts from a held attempt, which is what its user is trying to mend."""
        if self.attempt and self.attempt.held_reason and self.attempt.linked_to is None:
            return Specification.to_refit(self.attempt)
        return self.to_refresh if self.newest else None

    @property
    def not_to_repeat(self) -> VersionRecord | None:
        """The version that was rolled back, where a refresh of its votes would make it again."""
        withdrawn = self.withdrawn
        is_alike = withdrawn and Specification.to_refit(withdrawn) == self.to_refresh
        return withdrawn if is_alike else None

    def fitted_to(self, fingerprint: str) -> VersionRecord | None:
        """The version that a refresh of this input would only make again."""
        for record in (self.published, self.not_to_repeat):
            if record and record.fingerprint == fingerprint:
                return record
        follows = self.published.number if self.published else None
        return self.held(self.to_refresh, fingerprint, follows)

    def held(
        self, specification: Specification, fingerprint: str, follows: int | None
    ) -> VersionRecord | None:
        """The attempt that a fit would only make again. `follows` is the version to equate with."""
        held = self.attempt
        if not (held and held.held_reason) or held.fingerprint != fingerprint:
            return None
        tried, wanted = Specification.to_refit(held), specification
        if replace(tried, family=None).keywords != replace(wanted, family=None).keywords:
            return None
        thresholds = held.intent.thresholds if held.intent else ()
        has_same_gates = thresholds == self.policy.thresholds and held.linked_to == follows
        return held if has_same_gates or not held.converged else None


def members(db: Schema, family: str) -> list[ModelState]:
    named = (
        ModelState.read(db, name) for name in history.models(db) if name.startswith(f"{family}/")
    )
    return [entry for entry in named if (own := entry.to_refresh.family) and own.name == family]


def families(states: list[ModelState]) -> dict[str, Family]:
    """The latest definition of each family that these models belong to."""
    found = [entry.to_refresh.family for entry in states]
    ordered = sorted(filter(None, found), key=lambda family: family.defined_at)
    return {family.name: family for family in ordered}


def select(db: Schema, name: str | None) -> list[ModelState]:
    """One model, the members of a family, or with None every model."""
    known = history.models(db)
    if name is None or name in known:
        return [ModelState.read(db, model) for model in known if name in (None, model)]
    if found := members(db, name):
        return found
    raise no_such_model(name, known)


def no_such_model(name: str, known: list[str]) -> SqlirtError:
    refuse_address("The model", name)
    return history.no_version(name, known)
