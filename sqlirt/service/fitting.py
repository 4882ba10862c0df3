"""A fit that the user asked for: what it is made of, given, stored or loaded, and its run."""

from dataclasses import dataclass, replace
from typing import Any

from sqlirt.data import Progress
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.encode.columns import with_roles_by_name
from sqlirt.ingest.sources.frame.convert import long_frame, to_polars
from sqlirt.service.gates.assertions import check_form
from sqlirt.service.job import Job, JobContext
from sqlirt.service.outcome import Outcome, now
from sqlirt.service.specification import (
    Family,
    Settings,
    Specification,
    changed,
    check_name,
    chosen_method,
)
from sqlirt.service.state import ModelState, families, members
from sqlirt.spec import Method, Model, Votes
from sqlirt.spec.policy import Policy
from sqlirt.spec.values import one_of

_FRAME = "<frame>"


@dataclass(frozen=True)
class Request:
    """The arguments of `Store.fit`."""

    name: str
    votes: Any
    model: Any
    method: Any
    by: str | None
    inherit: bool
    settings: Settings
    publish: bool = True

    def __post_init__(self) -> None:
        check_name(self.name)
        one_of("publish", self.publish, (False, True))
        if not isinstance(self.model, Model | None):
            raise SqlirtError(
                f"model is {self.model!r}. Give a Model. The order is name, votes, model, method."
            )
        if isinstance(self.votes, Model | Method):
            part = "model" if isinstance(self.votes, Model) else "method"
            raise SqlirtError(
                f"The second argument is the votes. To keep the stored ones, name the {part}: "
                f"{part}={type(self.votes).__name__}(...)."
            )
        if self.votes is not None and "source" in self.settings.votes:
            raise SqlirtError("Both votes and source are given. Leave one of them out.")


def fit(context: JobContext, request: Request, progress: Progress | None) -> list[Outcome]:
    """Input that no part can be fitted to raises. A group that fails does not stop the others."""
    writer = context.writer
    writer.database.check_writable()
    writer.catch_up()
    context.tidy()
    state, kin = ModelState(request.name), []
    if writer.database.exists:
        with writer.reading() as db:
            state, kin = ModelState.read(db, request.name), members(db, request.name)
    family = families(kin).get(request.name)
    stored = family.whole if family else state.to_build_on
    by = request.by or (family.column if family else None)
    whole, frames, by = _specification(context, request, stored if request.inherit else None, by)
    policy = changed(Policy(), request.settings.policy).to_dict()
    check_form(policy["assertions"])
    policy = {key: policy[key] for key in request.settings.policy}

    def run(state: ModelState, specification: Specification, policy: dict[str, Any]) -> Outcome:
        method = specification.method
        if not request.publish and state.newest and changed(state.policy, policy) != state.policy:
            raise SqlirtError(
                f"{listed(policy)} would change the settings of {state.model!r}, and a trial "
                "changes nothing. Leave that out, or set it with configure."
            )
        job = Job(context, "fit", state, specification, method, progress, frames, policy)
        outcome = replace(job, is_trial=not request.publish).run()
        assert outcome is not None
        return outcome

    if by is None:
        return [
            run(state, replace(whole, family=stored.family if stored else None), policy).logged()
        ]
    if state.newest:
        raise SqlirtError(
            f"{request.name!r} is one model already, and by={by!r} would make it a family of "
            "several. Give the family another name."
        )
    known = {entry.model: entry for entry in kin}
    parts = context.split(Family(request.name, by, whole, now().isoformat()), frames)
    outcomes = []
    for name, specification in parts.items():
        inherited = kin[0].policy.inheritance if kin and name not in known else {}
        try:
            outcome = run(known.get(name, ModelState(name)), specification, inherited | policy)
        except SqlirtError as error:
            outcome = Outcome.of_failure(name, error)
        outcomes.append(outcome.logged())
    return outcomes


def _specification(
    context: JobContext, request: Request, stored: Specification | None, by: str | None
) -> tuple[Specification, dict[str, Any], str | None]:
    from sqlirt.ingest.load import recorded, source_names  # which no refresh needs

    settings, database = request.settings, context.writer.database
    model = changed(request.model or (stored.model if stored else Model()), settings.model)
    method = chosen_method(request.method, stored.method if stored else None, settings.method)
    given, frames = _without_frames(request)
    source = given.get("source")
    if isinstance(request.votes, Votes):
        votes = changed(request.votes, given)
    elif stored and source is None:
        if lost := [key for key in stored.frames if key not in given]:
            raise SqlirtError(
                f"{request.name!r} was fitted to a frame ({', '.join(lost)}), which is not stored. "
                "Pass it again."
            )
        votes = changed(stored.votes, given)
    elif not frames and _is_loaded(source, source_names(database)):
        others = {key: value for key, value in given.items() if key != "source"}
        votes, model, split = recorded(database, source, others, model, by)
        by = split if stored is None else by
    elif stored and ("source" in frames) == ("source" in stored.frames):
        votes = changed(stored.votes, dict.fromkeys(stored.frames) | given)
    else:
        votes = changed(Votes("votes"), given)
        if "source" in frames:
            votes = with_roles_by_name(votes, frames["source"].columns, given)
    return Specification(votes, model, method, tuple(frames)), frames, by


def _without_frames(request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of the votes, with a placeholder for each frame, and those frames."""
    given = dict(request.settings.votes)
    if not isinstance(request.votes, Votes | None):
        given["source"] = request.votes
    if given.get("source") is None:
        given.pop("source", None)
    frames = {
        key: (long_frame if key == "source" else to_polars)(given[key])
        for key in ("source", "subjects", "items")
        if not isinstance(given.get(key), str | None)
    }
    return given | dict.fromkeys(frames, _FRAME), frames


def _is_loaded(source: str | None, loaded: list[str]) -> bool:
    return bool(loaded) if source is None else source.lower() in map(str.lower, loaded)
