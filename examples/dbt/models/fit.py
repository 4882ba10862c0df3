"""Fits the votes in dbt's own database. Models that use the macros depend on this one."""

import sqlirt

NAME = "legislature"
SPECIFICATION = """
source = "{table}"
term = "term"
name = "name"
party = "party"
positive.party = "Right"
"""


def model(dbt, session):
    dbt.ref("labelled_votes")
    specification = SPECIFICATION.format(table=f"{dbt.this.schema}.labelled_votes")

    # dbt has a transaction open on `session`. A cursor is a second connection, with none.
    store = sqlirt.connect(session.cursor())
    store.init()
    store.sql("INSERT OR REPLACE INTO irt.specifications VALUES (?, ?)", [NAME, specification])
    for outcome in store.try_refresh(NAME):
        if not outcome.ok:
            raise sqlirt.SqlirtError(str(outcome))
    return store.sql("SELECT published AS version FROM irt.models WHERE model = ?", [NAME])
