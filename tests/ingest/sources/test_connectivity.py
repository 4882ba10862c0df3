import numpy as np
import polars as pl
import pytest
from support.reading import ballots, body, from_frame

from sqlirt import Model, SqlirtError, simulate


def chambers(shared, size=30):
    both = list(range(900, 900 + shared))
    return pl.concat(
        body([*range(first, first + size), *both], range(offset, 80, 2))
        for first, offset in ((0, 0), (max(100, size), 1))
    )


@pytest.fixture(params=["memory", "slices"])
def check(request, tmp_path):
    folder = tmp_path if request.param == "slices" else None
    return lambda *given, **keywords: from_frame(*given, slices_to=folder, **keywords)


def test_unconnected_groups_are_described(check):
    with pytest.raises(SqlirtError, match=r"2 unconnected groups.*30 subject.*'100'.*40 item.*by"):
        check(chambers(0))


@pytest.mark.parametrize("shared", [1, 2, 3])
def test_a_few_shared_members_fix_no_scale(check, shared):
    with pytest.raises(SqlirtError, match=rf"only by {shared} subject\(s\), '900'.*30 subject"):
        check(chambers(shared))
    assert len(check(chambers(shared), min_bridges=shared).rows) == 60 + shared


def test_one_shared_item_fixes_no_scale(check):
    def booklets(last_of_first):
        return pl.concat([body(range(50), range(last_of_first)), body(range(50, 99), range(4, 10))])

    with pytest.raises(SqlirtError, match=r"only by the item '4'.*50 subject.*49 subject"):
        check(booklets(5))
    assert len(check(booklets(6)).rows) == 99


def test_a_weak_tie_is_found_among_strong_ones(check):
    third = body([*range(200, 230), 0], range(500, 505))
    assert len(check(chambers(4)).rows) == 64
    with pytest.raises(SqlirtError, match=r"only by 1 subject\(s\), '0'"):
        check(pl.concat([chambers(4), third]))


def test_sparse_chambers_are_told_apart(check):
    dense = chambers(2, size=300)
    kept = (np.random.default_rng(0).random(len(dense)) < 0.15) | (
        dense["subject"].to_numpy() >= 900
    )
    with pytest.raises(SqlirtError, match="only by 2 subject"):
        check(dense.filter(kept))


@pytest.mark.parametrize(("subjects", "items", "each"), [(4000, 300, 3), (300, 400, 20)])
def test_sparse_designs_pass(check, subjects, items, each):
    rng = np.random.default_rng(1)
    votes = pl.DataFrame(
        {
            "subject": np.repeat(np.arange(subjects), each),
            "item": rng.integers(0, items, subjects * each),
            "response": rng.integers(0, 2, subjects * each),
        }
    ).unique(["subject", "item"], maintain_order=True)
    assert len(check(votes).rows) == subjects


@pytest.mark.parametrize("model", [Model(), Model(walk_variance=0.1)])
@pytest.mark.parametrize(("seats", "leaving"), [(9, 3), (5, 2), (3, 1)])
def test_turnover_passes(check, model, seats, leaving):
    votes = pl.concat(
        body(range(t * leaving, t * leaving + seats), range(t * 9, t * 9 + 9)).with_columns(term=t)
        for t in range(12)
    )
    assert check(votes, model).rows["subject"].n_unique() == 11 * leaving + seats


def test_careers_tie_terms_without_a_common_item(check):
    votes = simulate("legislature", subjects=30, items=20, terms=6, turnover=0.3).votes
    assert len(check(votes, Model(walk_variance=0.1)).terms) == 6


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_comment_with_only_its_authors_vote_is_no_group(read, is_streamed, tmp_path):
    authors = ballots([(50, 90, 1), (50, 91, 1), (51, 92, 1), (52, 92, 1), (3, 93, 1), (53, 93, 1)])
    votes = pl.concat([body(range(12), range(8)), authors])
    dataset = read(votes, slices_to=tmp_path if is_streamed else None)
    assert dataset.dropped.filter(reason="unanimous")["item"].to_list() == ["90", "91", "92"]
    assert (dataset.items["item"][-1], dataset.rows["subject"][-1]) == ("93", "53")
