"""Small fitted models of each kind, for the tests of plots and reports."""

import duckdb
import polars as pl

import sqlirt
from sqlirt import Gibbs, Model, Votes

AWKWARD = [
    "</script><img src=x onerror=alert(1)>",
    "<!--<script>",
    'O\'Neil & "Sons" \\',
    "constructor",
    "__proto__",
    "{{ 7 * 7 }} ${x} {irt}",
    "Núñez, 議員",
]
LABELS = {"subjects": "members", "name": "name", "party": "party"}


def store_of(votes, members, target=":memory:"):
    with_path = target != ":memory:"
    connection = duckdb.connect(target)
    for table, frame in {"votes": votes, "members": members}.items():
        connection.from_arrow(frame.to_arrow()).create(table)
    if with_path:
        connection.close()
    return sqlirt.connect(target if with_path else connection)


def legislature(target=":memory:"):
    """Two versions, with awkward text wherever a user's text can be."""
    truth = sqlirt.simulate(subjects=40, items=30, seed=2)
    names = dict(enumerate(AWKWARD, 1))
    parties = {"Left": "Democrat", "Right": "Republican", "Independent": AWKWARD[0]}
    members = truth.subjects.with_columns(
        name=pl.col("subject").replace_strict(names, default=pl.col("name")),
        party=pl.when(subject=1).then(pl.lit("Independent")).otherwise("party").replace(parties),
    )
    votes = truth.votes.with_columns(
        number="item", item=pl.format("{} {}", pl.lit("</text><b>"), "item")
    )
    store = store_of(votes, members, target)
    model = Model(positive={"party": "Republican"})
    store.fit("<i>house</i>", Votes("votes", where="number <= 24", **LABELS), model)
    return store.fit("<i>house</i>", Votes("votes", **LABELS), model)


def survey():
    """Weighted, ordinal, of two dimensions, and too large for a mark each."""
    truth = sqlirt.simulate("survey", subjects=700, items=10, levels=[2, 4], dims=2, seed=3)
    members = truth.subjects.with_columns(
        party=pl.when(pl.col("subject") <= 3).then(pl.lit("Tiny")).otherwise("party"),
        subject=pl.format("id-{}", "subject"),
    )
    store = store_of(truth.votes.with_columns(subject=pl.format("id-{}", "subject")), members)
    votes = Votes("votes", levels=truth.levels, weight="weight", ideology="ideology", **LABELS)
    return store.fit("survey", votes, Model(dims=2))


def court():
    """Dynamic and sampled, over terms that are labels."""
    truth = sqlirt.simulate("court", items=20, terms=3, turnover=0.2, seed=4)
    term = pl.format("Term {}", "term")
    store = store_of(truth.votes.with_columns(term=term), truth.subjects.with_columns(term=term))
    votes = Votes("votes", term="term", **LABELS)
    method = Gibbs(chains=2, draws=200, seed=1, max_rhat=2, min_ess=1)
    return store.fit("court", votes, Model(walk_variance=0.05), method)
