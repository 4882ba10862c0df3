"""Messy random votes, against the rules written out one vote at a time."""

from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest
from support.reading import assert_same, cells, dropped, from_database, from_frame

from sqlirt import Model
from sqlirt.data import pages
from sqlirt.ingest.encode import blocks
from sqlirt.ingest.sources.table import read


def messy_votes(seed, has_latest):
    rng = np.random.default_rng(seed)
    n = 900
    subject, item, term = rng.integers(0, 30, n), rng.integers(0, 40, n), rng.integers(0, 4, n) * 2
    # Without `latest`, repeats must agree.
    response = rng.integers(1, 3, n) if has_latest else rng.integers(1, 3, (30, 40))[subject, item]
    response[item % 7 == 0] = 1
    response[(rng.random(n) < 0.1) | (subject == 3) | (item == 5)] = 9
    frame = pl.DataFrame({"subject": subject, "item": item, "term": term, "response": response})
    frame = frame.select(pl.when(pl.Series(rng.random(n) > 0.02)).then(c) for c in frame.columns)
    return frame.with_columns(party=pl.col("subject") + pl.col("term"), stamp=rng.permutation(n))


def by_hand(frame, is_dynamic, has_latest):
    state = {}
    for s, j, t, y, _, _ in frame.sort("stamp" if has_latest else "term").rows():
        if None in (s, j) or (is_dynamic and t is None):
            continue
        if has_latest or y in (1, 2):
            state[(s, t, j) if is_dynamic else (s, j)] = (y, t)
    state = {key: vote for key, vote in state.items() if vote[0] in (1, 2)}
    seen = defaultdict(set)
    for key, (y, _) in state.items():
        seen[key[-1]].add(y)
    return {key: vote for key, vote in state.items() if len(seen[key[-1]]) == 2}


@pytest.mark.parametrize("has_latest", [False, True])
@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_every_path_follows_the_rules(seed, is_dynamic, has_latest, tmp_path, monkeypatch):
    frame = messy_votes(seed, has_latest)
    model = Model(walk_variance=0.1 if is_dynamic else None, keep_unanimous=False)
    keywords = {"yes": 2, "no": 1, "missing": 9, "term": "term", "party": "party"}
    keywords |= {"latest": "stamp" if has_latest else None, "max_lost": 1}
    dataset = from_frame(frame, model, **keywords)

    expected = by_hand(frame, is_dynamic, has_latest)
    assert cells(dataset) == {tuple(map(str, key)): y - 1 for key, (y, _) in expected.items()}
    assert len(expected) + sum(dropped(dataset).values()) == len(frame)
    assert dataset.items["n_votes"].sum() == dataset.rows["n_votes"].sum() == len(expected)
    by_term = Counter((key[0], t) for key, (_, t) in expected.items() if t is not None)
    assert dataset.term_labels.select("subject", "term", "party", "n_votes").rows() == [
        (str(s), str(t), str(s + t), n) for (s, t), n in sorted(by_term.items())
    ]
    assert dataset.rows["subject"][dataset.term_labels["row"]].equals(
        dataset.term_labels["subject"]
    )

    shuffled = frame.sample(fraction=1, shuffle=True, seed=seed)
    assert_same(dataset, from_database(shuffled, model, **keywords))
    monkeypatch.setattr(blocks, "BLOCK_VOTES", 100)
    monkeypatch.setattr(read, "_BATCH_CELLS", 500)
    monkeypatch.setattr(pages, "ROWS_AT_ONCE", 7)
    assert_same(dataset, from_database(shuffled, model, threads=3, **keywords))
    as_text = shuffled.cast(pl.Float64).cast(pl.String)
    assert_same(dataset, from_frame(as_text, model, threads=3, **keywords))
    assert_same(dataset, from_database(as_text, model, slices_to=tmp_path, **keywords))
