"""Fits the votes on dbt's own connection. Models that use the macros depend on this one."""

import sqlirt

NAME = "legislature"


def model(dbt, session):
    dbt.ref("labelled_votes")
    store = sqlirt.connect(session)
    votes = sqlirt.Votes(
        f"{dbt.this.schema}.labelled_votes", term="term", name="name", party="party"
    )
    store.fit(NAME, votes, sqlirt.Model(positive={"party": "Right"}))
    return store.sql(f"SELECT model, published AS version FROM irt.models WHERE model = '{NAME}'")
