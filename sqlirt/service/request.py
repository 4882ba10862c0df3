"""What a fit is made of: the parts that are given, stored, declared or loaded."""

from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from sqlirt.database.connection import Database
from sqlirt.errors import SqlirtError
from sqlirt.ingest.encode.columns import with_roles_by_name
from sqlirt.ingest.sources.frame.convert import long_frame, to_polars
from sqlirt.service.declaration import Declaration
from sqlirt.service.specification import (
    Settings,
    Specification,
    changed,
    check_name,
    chosen_method,
)
from sqlirt.spec import Method, Model, Votes
from sqlirt.spec.values import one_of

_FRAME = "<frame>"
_TABLES = ("source", "subjects", "items")


@dataclass(frozen=True)
class Request:
    """The arguments of `Store.fit`.

    `settings.votes` has a placeholder for each of the `frames`, and the source where that was
    given as a text or a frame.
    """

    name: str
    settings: Settings
    votes: Votes | None = None
    model: Model | None = None
    method: Method | str | None = None
    by: str | None = None
    inherit: bool = True
    publish: bool = True
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_name(self.name)
        one_of("publish", self.publish, (False, True))
        if not isinstance(self.model, Model | None):
            raise SqlirtError(
                f"model is {self.model!r}. Give a Model. The order is name, votes, model, method."
            )

    @classmethod
    def of(cls, declaration: Declaration, by: str | None) -> "Request":
        """`by` is the column of the family that has the name already."""
        method, by = declaration.keywords.get("method"), declaration.keywords.get("by") or by
        request = cls(declaration.name, declaration.settings, method=method, by=by, inherit=False)
        return request.with_votes(None)

    def with_votes(self, votes: object) -> "Request":
        """`votes` is a `Votes`, a text, a frame, a matrix or None."""
        if isinstance(votes, Model | Method):
            part = "model" if isinstance(votes, Model) else "method"
            raise SqlirtError(
                f"The second argument is the votes. To keep the stored ones, name the {part}: "
                f"{part}={type(votes).__name__}(...)."
            )
        given = dict(self.settings.votes)
        if votes is not None and "source" in given:
            raise SqlirtError("Both votes and source are given. Leave one of them out.")
        if not isinstance(votes, Votes | None):
            given["source"] = votes
        if given.get("source") is None:
            given.pop("source", None)
        frames = frames_of({k: given.get(k) for k in _TABLES if not isinstance(given.get(k), str)})
        settings = replace(self.settings, votes=given | dict.fromkeys(frames, _FRAME))
        whole = votes if isinstance(votes, Votes) else None
        return replace(self, votes=whole, settings=settings, frames=frames)

    def resolve(
        self, database: Database, stored: Specification | None
    ) -> tuple[Specification, str | None]:
        """The specification before any split, and the column to split it by."""
        settings, frames, by = self.settings, self.frames, self.by
        model = changed(self.model or (stored.model if stored else Model()), settings.model)
        method = chosen_method(self.method, stored.method if stored else None, settings.method)
        given = settings.votes
        source = given.get("source")
        if self.votes:
            votes = changed(self.votes, given)
        elif stored and source is None:
            if lost := [key for key in stored.frames if key not in given]:
                raise SqlirtError(
                    f"{self.name!r} was fitted to a frame ({', '.join(lost)}), which is not "
                    "stored. Pass it again."
                )
            votes = changed(stored.votes, given)
        elif not frames and _is_loaded(source, database):
            from sqlirt.ingest.load import recorded

            others = {key: value for key, value in given.items() if key != "source"}
            votes, model, split = recorded(database, source, others, model, by)
            by = split if stored is None else by
        elif stored and ("source" in frames) == ("source" in stored.frames):
            votes = changed(stored.votes, dict.fromkeys(stored.frames) | given)
        else:
            votes = changed(Votes("votes"), given)
            if "source" in frames:
                votes = with_roles_by_name(votes, frames["source"].columns, given)
        return Specification(votes, model, method, tuple(frames)), by


def frames_of(tables: dict[str, Any]) -> dict[str, pl.DataFrame]:
    """Any frames or matrices as Polars frames, by the setting of `Votes` that each stands for."""
    return {
        key: (long_frame if key == "source" else to_polars)(table)
        for key, table in tables.items()
        if table is not None
    }


def _is_loaded(source: object, database: Database) -> bool:
    from sqlirt.ingest.load import source_names  # slow to import, and most fits do without

    loaded = source_names(database)
    return bool(loaded) if source is None else str(source).lower() in map(str.lower, loaded)
