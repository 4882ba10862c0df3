"""Small fitted models of each kind, for the tests of plots and reports."""

import duckdb
import numpy as np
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
ANSWERS = ["Disagree", "NOT sure", "Agree"]
SENATORS = [
    "SØRENSEN, Åse",
    "WAŁĘSA, Lech",
    "O\u2019BRIEN, Pat",
    "議員の名前がとても長くて一行には収まらない人",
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


def waves():
    """Three waves of new respondents, whose answers are words."""
    truth = sqlirt.simulate("survey", subjects=600, items=8, levels=3, seed=5)
    answer = pl.col("response").rank("dense").replace_strict(dict(enumerate(ANSWERS, 1)))
    votes = truth.votes.with_columns(response=answer, wave=pl.col("subject") % 3 + 1)
    roles = Votes(
        "votes", levels=ANSWERS, term="wave", weight="weight", ideology="ideology", **LABELS
    )
    return store_of(votes, truth.subjects).fit("waves", roles, method="em")


def senate():
    """Three congresses in Voteview's columns, refreshed after corrections to the member 14116.

    Members 14100 to 14163 stand in that order, from Democrats to Republicans. The first three
    protest by joining the Republicans in every twelfth vote, and 14163 is absent from every tenth.
    """
    rng = np.random.default_rng(6)
    theta = np.concatenate([np.linspace(-2, -0.5, 33), np.linspace(0.5, 2, 31)])
    cuts, sides = rng.uniform(-1.8, 1.8, (3, 1, 120)), rng.choice([-1, 1], (3, 1, 120))
    cuts[:, :, ::3] = 0
    is_right = 4 * (theta[:, None] - cuts) + rng.standard_normal((3, 64, 120)) > 0
    is_right[:, :3, ::12] = True
    codes = np.where(is_right == (sides > 0), 1, 6)
    codes[:, 63, ::10] = 9
    congress, member, roll = np.indices(codes.shape).reshape(3, -1)
    columns = {"congress": 115 + congress, "icpsr": 14100 + member, "rollnumber": roll + 1}
    votes = pl.DataFrame(columns | {"cast_code": codes.ravel()}).with_columns(
        chamber=pl.lit("Senate"), vote_desc=pl.format("A bill on topic {}", "rollnumber")
    )
    names = [f"SENATOR, {first}{second}" for first in "ABCDEFGH" for second in "abcdefgh"]
    names[40:44] = SENATORS
    parties = np.where(theta < 0, "Democrat", "Republican")
    members = pl.DataFrame({"icpsr": range(14100, 14164), "name": names, "party": parties})
    store = store_of(votes, members)
    roles = Votes(
        "votes",
        subject="icpsr",
        item=["congress", "chamber", "rollnumber"],
        response="cast_code",
        term="congress",
        yes=1,
        no=6,
        missing=9,
        item_attributes="vote_desc",
        **LABELS,
    )
    store.fit("senate", roles, Model(walk_variance=0.02, positive={"party": "Republican"}), "em")
    store.sql(
        "UPDATE votes SET cast_code = 7 - cast_code WHERE icpsr = 14116 "
        "AND (congress = 116 AND rollnumber % 9 = 1 OR congress = 117 AND rollnumber = 1)"
    )
    return store.refresh("senate")


def classes():
    """Three classes on questions of two and three answers, refreshed, beside a scale."""
    truth = sqlirt.simulate("survey", subjects=600, items=10, levels=[2, 3], classes=3, seed=7)
    party = pl.when(pl.col("subject") <= 3).then(pl.lit("Tiny")).otherwise("party")
    members = truth.subjects.with_columns(party=party.replace("Left", AWKWARD[0]))
    store = store_of(truth.votes, members)
    votes = Votes("votes", levels=truth.levels, **LABELS)
    store.fit("classes", votes, Model(classes=3, starts=8), "em")
    store.sql("DELETE FROM votes WHERE subject > 560")
    store.fit("scale", votes, method="em")
    return store.refresh("classes"), store.version("scale")
