"""A fit says in which order it took the terms, and which side is positive."""

import polars as pl
import pytest
from support.reading import body, from_frame
from support.recipes import sqlirt_command

from sqlirt import Model
from sqlirt.service.assumptions import assumptions


def test_a_fit_prints_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{s},{wave}{j},{int(s > j + 2)},{wave},{'DR'[s > 5]}\n"
        for wave in ("post", "pre")
        for s in range(12)
        for j in range(6)
    ]
    (tmp_path / "poll.csv").write_text("subject,item,response,wave,side\n" + "".join(rows))
    sqlirt_command("load db poll.csv --term wave --term-order pre,post")
    printed = sqlirt_command("fit db plain --method em")
    assert "Terms, earliest first: pre, post." in printed
    assert "The sign is arbitrary" in printed
    assert "positive side is that of party R." in sqlirt_command(
        "fit db m --method em --party side"
    )


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (Model(positive={"pid": 2}), "The positive side is that of pid Right."),
        (Model(signs=1), "The positive side is fixed by signs."),
        (
            Model(loadings="topic", signs={"3": 1}),
            "The positive side is fixed by signs, in each dimension where they name an item.",
        ),
        (
            Model(dims=2, positive={"item": "3"}),
            "The positive side is that of a yes on item 3 in dimension 1. "
            "The other signs are arbitrary.",
        ),
    ],
)
def test_each_way_to_fix_the_sign(model, said):
    votes = body(range(9), range(20)).with_columns(pid=2, term=pl.col("item"))
    dataset = from_frame(votes, party="pid", value_labels={"pid": {2: "Right"}})
    order, sign = assumptions(dataset, model)
    assert order == "Terms, earliest first: 0, 1, 2, 3, 4, 5, (8 more), 14, 15, 16, 17, 18, 19."
    assert sign == said
