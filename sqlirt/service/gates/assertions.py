"""The user's own gates: queries that must be true of a version, as if it were published."""

from collections.abc import Sequence

from sqlirt.database.query import parameters_of
from sqlirt.database.schema import Schema
from sqlirt.errors import DatabaseError, SqlirtError, StorageError, listed
from sqlirt.service.specification import refuse_password

_PARAMETERS = ("model", "version", "previous")


class AssertionFailed(Exception):
    """Undoes the transaction in which the version was published on trial."""


def check_form(assertions: Sequence[str]) -> None:
    for query in assertions:
        refuse_password("An assertion", query)
        if unknown := sorted(parameters_of(query, "An assertion") - set(_PARAMETERS)):
            raise SqlirtError(
                f"An assertion has the parameter {listed(unknown)}. "
                "Use $model, $version or $previous."
            )


def enforce(
    db: Schema, assertions: Sequence[str], model: str, version: int, previous: int | None
) -> None:
    """Inside the transaction that publishes `version`."""
    values = dict(zip(_PARAMETERS, (model, version, previous), strict=True))
    failures = []
    for query in assertions:
        db.restamp_macros()
        shown = " ".join(query.split())
        used = {name: values[name] for name in parameters_of(query, "An assertion")}
        try:
            answer = db.session.first_rows(query, used, 2)
        except StorageError:
            raise
        except DatabaseError as error:
            raise AssertionFailed(f"The assertion `{shown}` could not run: {error}") from error
        if len(answer) > 1 or any(len(r) > 1 or not isinstance(r[0], bool | None) for r in answer):
            failures.append(f"The assertion `{shown}` must give one value, true or false.")
        elif answer != [(True,)]:
            failures.append(f"The assertion `{shown}` is not true.")
    if failures:
        raise AssertionFailed(" ".join(failures))
