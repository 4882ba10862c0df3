"""Fits the votes in dbt's own database. Models that use the macros depend on this one."""

import sqlirt

NAME = "legislature"


def model(dbt, session):
    dbt.ref("labelled_votes")
    table = f"{dbt.this.schema}.labelled_votes"
    votes = sqlirt.Votes(table, term="term", name="name", party="party")
    settings = sqlirt.Model(positive={"party": "Right"})

    # dbt has a transaction open on `session`. A cursor is a second connection, with none.
    store = sqlirt.connect(session.cursor())
    if is_fitted_with(store, votes, settings):
        outcomes = store.try_refresh(NAME)  # keeps the scale, and skips unchanged votes
    else:
        outcomes = store.try_fit(NAME, votes, settings)
    for outcome in outcomes:
        if not outcome.ok:
            raise sqlirt.SqlirtError(str(outcome))
    return store.sql("SELECT published AS version FROM irt.models WHERE model = ?", [NAME])


def is_fitted_with(store, votes, settings):
    if NAME not in store.models():
        return False
    stored = store.version(NAME).record.specification
    return (stored["votes"], stored["model"]) == (votes.to_dict(), settings.to_dict())
