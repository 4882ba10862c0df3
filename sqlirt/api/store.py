"""The public face of a store."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import polars as pl

from sqlirt.api.examination import Examination
from sqlirt.api.version import Version
from sqlirt.data import Progress
from sqlirt.database import history
from sqlirt.database.connection import Database
from sqlirt.database.query import query_frame
from sqlirt.database.session import Parameters
from sqlirt.errors import LockedError, SqlirtError, listed
from sqlirt.limits import DEFAULT_LOCK_TIMEOUT
from sqlirt.outputs.warehouse import Warehouse
from sqlirt.outputs.warehouse.kinds import ANY
from sqlirt.service import fitting, life_cycle, pushing
from sqlirt.service.checking import Wanted, store_checks
from sqlirt.service.gates.assertions import check_form
from sqlirt.service.job import JobContext
from sqlirt.service.outcome import Outcome, log, now, versions_of
from sqlirt.service.refreshing import Refresh
from sqlirt.service.request import Request, frames_of
from sqlirt.service.specification import Settings
from sqlirt.service.state import ModelState, select
from sqlirt.service.status import status
from sqlirt.service.writer import VersionWriter
from sqlirt.spec import Auto, Method, Model, Votes
from sqlirt.spec.policy import Policy

if TYPE_CHECKING:
    from sqlirt.ingest.load import LoadReport

PathLike = str | os.PathLike[str]


def connect(
    database: Any,
    schema: str = "irt",
    *,
    lock_timeout: float = DEFAULT_LOCK_TIMEOUT,
    scratch: PathLike | None = None,
    postgres: str | None = None,
    warehouse: str | Callable[[], Any] | None = None,
    push: bool = True,
) -> "Store":
    """The store in a DuckDB file, in ":memory:", or behind the caller's open connection.

    A file is open only during a call, which waits up to `lock_timeout` seconds for it. `scratch`
    is where `memory_limit` and `cluster` put slices of the votes. `postgres` is the URL
    to read "postgres:" tables from and, with `push`, to publish to. `warehouse` does the same for
    "warehouse:" tables and any ADBC driver: an address, or a function that opens a connection.
    """
    folder = None if scratch is None else Path(scratch).expanduser().resolve()
    warehouses = Warehouse(postgres, push=push), Warehouse(warehouse, push=push, kind=ANY)
    return Store(Database(database, schema, lock_timeout), warehouses, folder)


class Store:
    """Models and their versions in one schema of a database. Get one from `connect`."""

    def __init__(
        self, database: Database, warehouses: tuple[Warehouse, ...], scratch: Path | None
    ) -> None:
        self.database = database
        self._writer = VersionWriter(database)
        self._context = JobContext(self._writer, warehouses, scratch)

    def __repr__(self) -> str:
        return f"<Store {self.database.schema!r} in {self.database}>"

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        """There is nothing to close: a store holds no file, and a connection is its caller's."""

    def init(self) -> None:
        """Make an empty store, or bring one up to date, so that SQL can declare models in it."""
        self.database.check_writable()
        with self._writer.writing(create=True):
            pass

    def load(self, *files: PathLike, **options: Any) -> "LoadReport":
        """Read files of votes into tables, and record how to fit them."""
        from sqlirt.ingest.load import load

        return load(self.database, files, **options)

    @overload
    def fit(
        self,
        model_name: str,
        votes: Any = None,
        model: Model | None = None,
        method: Method | str | None = None,
        *,
        by: None = None,
        **settings: Any,
    ) -> Version: ...

    @overload
    def fit(
        self,
        model_name: str,
        votes: Any = None,
        model: Model | None = None,
        method: Method | str | None = None,
        *,
        by: str,
        **settings: Any,
    ) -> dict[str, Version]: ...

    def fit(
        self,
        model_name: str,
        votes: Any = None,
        model: Model | None = None,
        method: Method | str | None = None,
        *,
        by: str | None = None,
        **settings: Any,
    ) -> Any:
        """Fit a new version, and publish it if it converged.

        `votes` is a `Votes`, a table's name, a frame or a matrix. A part that is left out keeps
        its stored value. `settings` changes single keywords of the votes, the model, the method
        or the policy. A family, made by `by`, gives its versions by name. With `publish=False`
        the version is a trial, which changes nothing that readers or refreshes see.
        """
        versions = versions_of(self.try_fit(model_name, votes, model, method, by=by, **settings))
        return versions.get(model_name, versions)

    def try_fit(
        self,
        model_name: str,
        votes: Any = None,
        model: Model | None = None,
        method: Method | str | None = None,
        *,
        by: str | None = None,
        inherit: bool = True,
        publish: bool = True,
        progress: Progress | None = None,
        **settings: Any,
    ) -> list[Outcome]:
        """As `fit`, with an outcome for each model. Without `inherit`, nothing stored counts."""
        sorted_settings = Settings.sort(settings)
        request = Request(model_name, sorted_settings, None, model, method, by, inherit, publish)
        request = request.with_votes(votes)
        with self._context.for_one_call() as context:
            outcomes = fitting.fit(context, request, progress)
            return outcomes + self._push("fit") if any(o.version for o in outcomes) else outcomes

    @overload
    def refresh(self, name: str, **options: Any) -> Version | None: ...

    @overload
    def refresh(self, name: None = None, **options: Any) -> dict[str, Version | None]: ...

    def refresh(self, name: str | None = None, **options: Any) -> Any:
        """Refit where the votes changed, on the published scale, and publish what passes.

        It returns the new version, which may be held, or None where nothing changed. For a
        family, or with no name for all models, it returns these by name, and raises for those
        that failed only after the others have had their turn. `options` are `try_refresh`'s.
        """
        versions = versions_of(self.try_refresh(name, **options))
        return versions.get(name, versions) if name else versions

    def try_refresh(
        self,
        name: str | None = None,
        *,
        votes: Any = None,
        subjects: Any = None,
        items: Any = None,
        force: bool = False,
        threads: int | None = None,
        memory_limit: int | str | None = None,
        cluster: Any = None,
        progress: Progress | None = None,
    ) -> list[Outcome]:
        """As `refresh`, but with an outcome for each model, failures included.

        `votes`, `subjects` and `items` are frames that stand for the model's own in this run.
        `force` refits unchanged votes too. The method's settings given here are not stored.
        """
        tables = {"source": votes, "subjects": subjects, "items": items}
        if any(isinstance(table, str | Votes) for table in tables.values()):
            raise SqlirtError(
                "A refresh takes frames. To name another table, fit the model again, or change "
                "its row in irt.specifications."
            )
        given = {"threads": threads, "memory_limit": memory_limit, "cluster": cluster}
        changes = {key: value for key, value in given.items() if value is not None}
        Auto(**changes)  # a bad value is refused even where nothing needs fitting
        frames = frames_of(tables)
        with self._context.for_one_call() as context:
            outcomes = Refresh(context, force, changes, frames, progress).run(name)
            is_locked_out = outcomes and all(isinstance(o.error, LockedError) for o in outcomes)
            return outcomes if is_locked_out else outcomes + self._push("refresh")

    def status(self, name: str | None = None) -> pl.DataFrame:
        """Whether each model is fresh, with its last run. It scans the votes and writes nothing."""
        with self._context.for_one_call() as context:
            return status(context, name)

    def sql(self, query: str, parameters: Parameters = None) -> pl.DataFrame:
        """Run SQL. `parameters` fills its `?` or `$name` places."""
        return query_frame(self.database, query, parameters)

    def models(self) -> list[str]:
        with self._writer.reading() as db:
            return history.models(db)

    def version(self, name: str, number: int | None = None) -> Version:
        """The published version, or the one with this number."""
        with self._writer.reading() as db:
            state = _only(select(db, name), name)
            record = state.published if number is None else history.record(db, name, number)
        if record is None:
            assert state.newest is not None
            why = f"held: {held}" if (held := state.newest.held_reason) else "a trial."
            raise SqlirtError(
                f"The model {name!r} has no published version. Version {state.newest.number} is "
                f"{why} Ask for it by number, or publish it."
            )
        return Version(record, self.database)

    def versions(self, name: str | None = None) -> pl.DataFrame:
        """A line for each version of a model, a family or all models, oldest first."""
        with self._writer.reading() as db:
            if not (models := [state.model for state in select(db, name)]):
                return pl.DataFrame(schema={"model": pl.String, "version": pl.Int32})
            query = "FROM {irt}.history WHERE list_contains(?, model) ORDER BY model, version"
            return db.frame(query, [models])

    def publish(self, name: str, number: int, note: str | None = None) -> Version:
        """Make a version the one that macros read, past any gate. An older one is a rollback."""
        with self._writer.writing() as db:
            _only(select(db, name), name)
            life_cycle.publish(db, name, number, note)
            record = history.record(db, name, number)
        log.info("%s: Version %d is published.", name, number)
        pushing.push(self._context)
        return Version(record, self.database)

    def check(
        self,
        name: str,
        version: int | None = None,
        *,
        pairs: bool | None = None,
        ends: bool = True,
        held_out: bool = True,
        dims: int | None = None,
        classes: int | None = None,
        dif: str | Sequence[str] = (),
        share: float | None = None,
        seed: int | None = None,
        method: Method | str | None = None,
        memory_limit: int | str | None = None,
        progress: Progress | None = None,
    ) -> Version:
        """Compute and store the checks that are too heavy for SQL, and return the version.

        `ends` is the check of ends against the middle, for a cumulative model of one dimension.
        `dims` adds the gain from each dimension up to that many, and `dif` the check of items
        by each of those labels. `share`, `seed` and `method` are those of `Version.held_out`.
        Latent classes and types have no check of `pairs`, and compare counts of up to `classes`.
        Follows and counts have none either, and gain from one dimension over popularity alone.
        A check that is stored with the same settings is not repeated.
        """
        if (
            not held_out
            and (dims, classes) == (None, None)
            and (share, seed, method) != (None,) * 3
        ):
            raise SqlirtError("share, seed and method concern held-out votes. Leave held_out on.")
        with self.database.lingering():
            checked = self.version(name, version)
            exam = Examination(checked.record, self.database, progress, memory_limit)
        trial = exam.trial(share=share, seed=seed, method=method)
        labels = [dif] if isinstance(dif, str) else dif or []
        if pairs is None:
            pairs = not (exam.model.is_mixture or exam.model.occurrence)
        if exam.model.occurrence and held_out and dims is None:
            dims = 1
        store_checks(
            self._writer, exam, trial, Wanted(pairs, ends, held_out, dims, labels, classes)
        )
        return checked

    def pin(self, name: str, number: int) -> None:
        """Keep a version from being pruned."""
        self._set_pin(name, number, True)

    def unpin(self, name: str, number: int) -> None:
        self._set_pin(name, number, False)

    def prune(self, name: str | None = None, keep: int = 10) -> dict[str, list[int]]:
        """Prune all but the newest `keep` versions of each model, and return their numbers.

        One that was ever published keeps its scores and items, and loses its votes and draws. The
        published version, the pinned ones and the very newest always stay whole.
        """
        if name is None and not self.models():
            return {}
        with self._writer.writing() as db:
            removed = {each.model: history.prune(db, each.model, keep) for each in select(db, name)}
        pushing.push(self._context)
        return removed

    def drop(self, name: str) -> list[str]:
        """Remove a model or a family with every version, here and in any warehouse."""
        with self._writer.writing() as db:
            pushed = pushing.destinations(db, name)
            dropped = life_cycle.drop(db, name)
        pushing.push(self._context, pushed)
        return dropped

    def rename(self, old: str, new: str) -> dict[str, str]:
        """Give a model or a family another name, and return each model's new one by its old."""
        with self._writer.writing() as db:
            names = life_cycle.rename(db, old, new)
        pushing.push(self._context)
        return names

    def forget(self, name: str, subjects: Any) -> dict[str, int]:
        """Erase subjects, by key, from every version, and keep them out of later ones.

        It returns how many of them each model had. The table of votes is left as it is.
        """
        with self._writer.writing() as db:
            erased = life_cycle.forget(db, name, subjects)
            pushed = pushing.destinations(db, name)
        self._writer.pending.remove_damaged()
        self._context.tidy()
        pushing.push(self._context, pushed)
        return erased

    def configure(self, name: str, **changes: Any) -> dict[str, Policy]:
        """Change keywords of the `Policy` of a model or a family, and return each model's."""
        known = Policy().to_dict()
        given = {key: new for key, new in changes.items() if new is not None or key not in known}
        check_form(Policy.from_dict(given).assertions)
        with self._writer.writing() if changes else self._writer.reading() as db:
            policies = life_cycle.configure(db, name, changes)
        if changes.keys() & {"to_postgres", "to_warehouse", "individuals"}:
            pushing.push(self._context)
        return policies

    def export(
        self,
        path: PathLike,
        *,
        format: str | None = None,
        models: Sequence[str] | None = None,
        history: int | None = None,
    ) -> list[Path]:
        """Copy the published results to a DuckDB file, or to a folder of Parquet or CSV files.

        A model whose `individuals` is off leaves only its items and the summaries of its groups.
        With `history`, the others leave so many published versions, with what has changed since
        each, and all leave their runs.
        """
        from sqlirt.outputs.export import export

        names = [models] if isinstance(models, str) else models
        with self._writer.reading() as db:
            chosen = names and [each.model for name in names for each in select(db, name)]
            return export(db, Path(path), format, chosen, history)

    def _set_pin(self, name: str, number: int, pinned: bool) -> None:
        with self._writer.writing() as db:
            _only(select(db, name), name)
            history.pin(db, name, number, pinned)

    def _push(self, command: str) -> list[Outcome]:
        """A failed push loses no version, and the next run makes it good."""
        started_at = now()
        try:
            pushing.push(self._context)
        except BaseException as error:
            outcome = Outcome.of_failure(None, error).logged()
            self._writer.record([outcome.to_run(command, started_at)])
            return [outcome]
        return []


def _only(states: list[ModelState], name: str) -> ModelState:
    if [state.model for state in states] != [name]:
        names = listed(state.model for state in states)
        raise SqlirtError(f"{name!r} is not one model. Name one of {names}.")
    return states[0]
