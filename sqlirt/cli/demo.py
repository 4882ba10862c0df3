"""`sqlirt demo`: from nothing to an answer in SQL."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sqlirt.cli.fitting import report
from sqlirt.cli.help import command
from sqlirt.cli.options import PATH
from sqlirt.cli.output import print_table, say
from sqlirt.cli.running import progress_display
from sqlirt.errors import SqlirtError

if TYPE_CHECKING:
    from sqlirt.database.connection import Database

_MODEL = "demo"
_MARK = "Simulated by sqlirt demo. No real people or votes."
_QUERIES = {
    "Scores by party": "SELECT party, n, mean, se, median, sd FROM irt.scores_by_party('demo')",
    "Scores by ideology": (
        "SELECT ideology, n, mean, se, median, sd FROM irt.scores_by_ideology('demo')"
    ),
    "Scores by term": "SELECT term, n, mean, se, median, sd FROM irt.scores_by_term('demo')",
}


@command
@click.argument(
    "database",
    metavar="[DB]",
    default="demo.duckdb",
    type=PATH,
    help="A new file, or one that the demo made.",
)
def demo(database: Path) -> None:
    """Simulate a legislature, fit it, and query the scores."""
    from sqlirt.api.store import connect
    from sqlirt.database.query import query_rows
    from sqlirt.spec import Model, Votes

    store = connect(database, push=False)
    if store.database.exists:
        _refuse_another_file(store.database, database)
        say(f"{database} holds the simulated legislature. Its people and votes are not real.")
    else:
        _simulate_into(store.database)
        say(f"Simulated a legislature into {database}. Its people and votes are not real.")

    votes = Votes(
        "votes", term="term", subjects="members", name="name", party="party", ideology="ideology"
    )
    with progress_display() as progress:
        if _MODEL in store.models():
            outcomes = store.try_refresh(_MODEL, progress=progress)
        else:
            model = Model(positive={"party": "Right"})
            outcomes = store.try_fit(_MODEL, votes, model, individuals=True, progress=progress)
    report(outcomes, as_json=False, quiet=False, with_fit=True)

    for title, query in _QUERIES.items():
        say(f"\n{title}", bold=True)
        say(f"{query};\n")
        rows = query_rows(store.database, query)
        print_table(rows.columns, rows.values)
    say(
        f"\nNext, try: sqlirt sql {shlex.quote(str(database))} \"FROM irt.scores('demo') LIMIT 10\""
    )


def _refuse_another_file(database: "Database", path: Path) -> None:
    with database.read() as session:
        is_ours = session.value("SELECT count(*) FROM duckdb_tables() WHERE comment = ?", [_MARK])
    if not is_ours:
        raise SqlirtError(
            f"{path} exists, and the demo did not make it, so it is left alone. "
            "Name a new file: sqlirt demo other.duckdb"
        )


def _simulate_into(database: "Database") -> None:
    from sqlirt.api.simulate import simulate
    from sqlirt.database.connection import literal

    truth = simulate("legislature", subjects=100, items=150, terms=6, seed=1)
    tables = {
        "votes": truth.votes,
        "members": truth.subjects.drop("theta"),
        "rollcalls": truth.items.select("item", "term"),
    }
    with database.write(create=True) as session, session.transaction():
        for table, frame in tables.items():
            with session.registered(frame) as source:
                session.execute(f"CREATE TABLE {table} AS FROM {source}")
            session.execute(f"COMMENT ON TABLE {table} IS {literal(_MARK)}")
