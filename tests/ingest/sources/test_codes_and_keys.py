from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest
from support.reading import ballots, body, cells, dropped

from sqlirt import Model, SqlirtError
from sqlirt.ingest.encode import items


def one_item(responses):
    return pl.DataFrame({"subject": range(len(responses)), "item": "q", "response": responses})


@pytest.mark.parametrize(
    "responses",
    [
        [0, 1, None],
        [False, True, None],
        [0.0, 1.0, float("nan")],
        [Decimal("0.00"), Decimal("1.00"), None],
        [" Nay", "YEA ", " "],
        ["oppose", "Support", None],
        ["0.0", "1", ""],
    ],
)
def test_plain_responses_need_no_codes(read, responses):
    dataset = read(one_item(responses))
    assert cells(dataset) == {("0", "q"): 0, ("1", "q"): 1}
    assert dataset.dropped.rows() == [
        (None, None, None, "no response", 1),
        ("2", None, None, "subject without votes", 0),
    ]


def test_unknown_codes_are_shown_with_their_counts(read):
    with pytest.raises(SqlirtError, match=r"'7' \(2 votes\), '9' \(1 votes\), on item\(s\) 'q'"):
        read(one_item([1, 2, 7, 7, 9]), yes=1, no=2)
    with pytest.raises(SqlirtError, match="10,000 different values"):
        read(one_item([k / 7 for k in range(10_000)]))


def test_missing_codes_take_a_line_each(read):
    dataset = read(one_item([1, 6, 9, 9, 7, 2]), yes=[1, 2], no=6, missing=[7, 8, 9])
    assert dropped(dataset) == {
        "missing code 7": 1,
        "missing code 9": 2,
        "subject without votes": 0,
    }
    assert dataset.items["codes"].to_list() == [[["6"], ["1", "2"]]]


def test_levels_hold_whatever_was_chosen(read):
    dataset = read(one_item([9, 3]), levels=[1, 3, 5, 9])
    assert cells(dataset) == {("0", "q"): 3, ("1", "q"): 1}
    assert dataset.items["n_levels"].to_list() == [4]


def test_levels_by_item_mix_with_binary_items(read):
    votes = ballots([(s, j, y) for j in ("A1", "A2", "b") for s, y in ((1, 1), (2, 2))])
    dataset = read(
        votes, yes=1, no=2, levels={"a*": [1, 2, 3], "A2": [4, [3, 2], 0, 1], "*2": [1, 2]}
    )
    assert dataset.items["n_levels"].to_list() == [3, 4, 2]
    assert list(cells(dataset).values()) == [0, 3, 1, 1, 1, 0]
    with pytest.raises(SqlirtError, match="levels names 'c'"):
        read(votes, yes=1, no=2, levels={"c": [1, 2, 3]})


def test_unanimous_items_are_listed_or_kept(read):
    votes = pl.concat([body([1, 2], [1]), ballots([(1, 2, 1), (2, 2, 1), (3, 2, 1)])])
    assert read(votes, Model(keep_unanimous=False)).dropped.rows() == [
        (None, "2", None, "unanimous", 3),
        ("3", None, None, "subject without votes", 0),
    ]
    assert len(cells(read(votes, Model(keep_unanimous=True)))) == 5


def test_by_default_a_unanimous_item_stays_only_if_it_has_few_votes(read):
    agreed = [(subject, item, 1) for item in (30, 31) for subject in range(item)]
    votes = pl.concat([body(range(40), [1]), ballots(agreed)])
    assert read(votes).items["item"].to_list() == ["1", "30"]
    assert read(votes).dropped.rows() == [(None, "31", None, "unanimous", 31)]


def test_no_usable_vote_is_an_error(read):
    with pytest.raises(SqlirtError, match=r"no votes to fit.*unanimous: 2"):
        read(one_item([1, 1]))
    with pytest.raises(SqlirtError, match=r"no votes to fit.*no response: 2"):
        read(one_item([None, None]))
    with pytest.raises(SqlirtError, match=r"no votes to fit.*no subject: 2"):
        read(one_item([0, 1]).with_columns(subject=None))
    with pytest.raises(SqlirtError, match=r"no votes to fit.*no item: 2"):
        read(one_item([0, 1]).with_columns(item=None))
    with pytest.raises(SqlirtError, match="no votes to fit"):
        read(one_item([1, 0]).clear())


def test_keys_stay_as_written(read):
    keys = ["10", "2", "007", "7", "NA", "O'Neil", "=1+1", "<b>", "1.10", "1.1", "a", "A", " a"]
    assert read(body(keys, ["q"])).rows["subject"].to_list() == sorted(keys)


@pytest.mark.parametrize(
    ("keys", "texts"),
    [
        ([29147.0, 2.0, 1e17], ["2", "29147", "100000000000000000"]),
        (["29147.0", "2", "29147"], ["2", "29147"]),
        ([2**63 - 1, -(2**63), 0], [str(-(2**63)), "0", str(2**63 - 1)]),
        ([date(2020, 1, 2), date(2019, 5, 1)], ["2019-05-01", "2020-01-02"]),
        ([datetime(2020, 1, 2), datetime(2020, 1, 2, 3)], ["2020-01-02", "2020-01-02 03:00:00"]),
    ],
)
def test_a_key_is_one_however_it_is_stored(read, keys, texts):
    votes = pl.DataFrame(
        {"subject": keys, "item": 1, "response": [k % 2 for k in range(len(keys))]}
    )
    assert read(votes).rows["subject"].to_list() == texts


def test_compound_keys_never_collide(read):
    def keys(pairs):
        votes = ballots(
            [(s, *pair, s) for pair in pairs for s in (0, 1)], ["subject", "a", "b", "response"]
        )
        return read(votes, item=["a", "b"]).items["item"].to_list()

    assert keys([(100, 2), (80, 10), (80, 9)]) == ["80/9", "80/10", "100/2"]
    assert keys([("70", "A/RES/1")]) == ["70/A/RES/1"]
    assert keys([("a/b", "c"), ("a", "b/c"), ("a\\", "b/c")]) == [r"a/b\/c", r"a\/b/c", r"a\\/b\/c"]


def test_any_column_name_works_in_any_case(read):
    names = {"subject": "comment-id", "item": "order", "response": 'Vote "Cast"'}
    votes = body([1, 2], [1]).rename(names)
    assert len(cells(read(votes, **{role: name.upper() for role, name in names.items()}))) == 2
    with pytest.raises(SqlirtError, match=r"no column 'comment_id'.*Did you mean 'comment-id'"):
        read(votes, **names | {"subject": "comment_id"})


def test_repeats_count_once_and_conflicts_are_refused(read):
    votes = ballots(
        [(1, 1, 1, 80), (1, 1, 1, 80), (1, 1, None, 80), (2, 1, 0, 80), (2, 1, 1, 81)],
        ["subject", "item", "response", "congress"],
    )
    assert dropped(read(votes[:4])) == {"repeat": 1, "no response": 1}
    with pytest.raises(
        SqlirtError, match=r"1 conflicting.*'2' on item '1'.*\['congress', 'item'\]"
    ):
        read(votes, term="congress")


@pytest.mark.parametrize(
    "stamps",
    [
        [2**60, 2**60 + 1],
        [-2.5, -1.5],
        [None, 1],
        ["9", "10"],
        [date(2020, 1, 2), date(2020, 1, 3)],
        ["2020-01-02T09:00:00.5", "2020-01-02 09:00:00.75"],
        ["2020-01-02T09:00:00+02:00", "2020-01-02T08:00:00Z"],
        ["12/31/2023 9:00", "1/2/2024 8:00"],
        ["1/13/2024 12:30 AM", "1/13/2024 1:05 PM"],
    ],
)
def test_the_latest_vote_stands(read, stamps):
    early, late = stamps
    rows = [(1, 1, 1, late), (1, 1, 0, early), (2, 1, 0, early), (3, 1, 9, late), (3, 1, 1, early)]
    dataset = read(ballots(rows, ["subject", "item", "response", "at"]), latest="at", missing=9)
    assert cells(dataset) == {("1", "1"): 1, ("2", "1"): 0}
    assert dropped(dataset)["replaced by a later vote"] == 2


def test_latest_cannot_choose_between_equal_times(read):
    votes = ballots([(1, 1, 1, 5), (1, 1, 0, 5)], ["subject", "item", "response", "at"])
    with pytest.raises(SqlirtError, match="same 'at'"):
        read(votes, latest="at")


def test_too_many_items_are_refused(read, monkeypatch):
    monkeypatch.setattr(items, "MAX_ITEMS", 2)
    with pytest.raises(SqlirtError, match="3 items, and the limit is 2"):
        read(body([1, 2], [1, 2, 3]))


def test_wide_equals_long(read):
    wide = pl.DataFrame(
        {"q1": [1, 0, None], "Q2": ["no", "yes", "yes"], "q_weight": [1.0, 2.0, 3.0], "x": 5}
    )
    dataset = read(wide, wide="q*", weight="q_weight")
    assert cells(dataset) == {
        ("1", "q1"): 1, ("1", "Q2"): 0, ("2", "q1"): 0, ("2", "Q2"): 1, ("3", "Q2"): 1
    }  # fmt: skip
    assert dataset.rows["weight"].to_list() == [1, 2, 3]
    named = read(wide.with_columns(id=pl.Series(["c", "b", "a"])), wide=["q1"], subject="id")
    assert cells(named) == {("b", "q1"): 0, ("c", "q1"): 1}
    with pytest.raises(SqlirtError, match="No item column matches 'z"):
        read(wide, wide="z*")


@pytest.mark.parametrize("key", ["subject", "item", "term"])
def test_more_than_a_few_votes_without_a_key_stop_the_read(read, key):
    def with_blanks(n_blank, **keywords):
        votes = body(range(10), range(10)).with_columns(term=1)
        blanked = pl.when(pl.int_range(100) < 100 - n_blank).then(key).alias(key)
        return read(votes.with_columns(blanked), Model(walk_variance=1), **keywords)

    assert dropped(with_blanks(3))[f"no {key}"] == 3
    with pytest.raises(SqlirtError, match=rf"8 of 100 votes.*no {key} in '{key}'.*max_lost=0.08"):
        with_blanks(8)
    assert dropped(with_blanks(8, max_lost=0.08))[f"no {key}"] == 8


def test_latest_does_not_hide_a_key_that_is_too_narrow(read):
    votes = pl.concat(
        body(range(12), range(10), seed).with_columns(day=seed) for seed in (1, 2, 3, 4)
    )
    with pytest.raises(SqlirtError, match=r"later 'day'.*give item more columns"):
        read(votes, latest="day")
    assert read(votes, latest="day", max_lost=1).votes.n_votes == 120


def test_an_item_is_dropped_for_its_own_reason(read):
    votes = body([1, 2, 3], "abc").with_columns(
        why=pl.when(item="b").then(pl.lit("miscounted")), void=pl.col("item") == "c"
    )
    assert read(votes, drop_items="why").dropped.rows() == [(None, "b", None, "miscounted", 3)]
    dataset = read(votes, drop_items="void")
    assert dataset.dropped.rows() == [(None, "c", None, "void", 3)]
    assert dataset.items["item"].to_list() == ["a", "b"]


@pytest.mark.parametrize("name", ["^a.*$", "*"])
@pytest.mark.parametrize(
    "role", ["subject", "item", "response", "term", "weight", "latest", "party", "attributes"]
)
def test_a_name_is_never_a_pattern(read, role, name):
    votes = body([1, 2], [1, 2]).with_columns(ab=0)
    column = votes[role] if role in votes else pl.Series([1] * 4)
    named = pl.DataFrame([*votes, column.alias(name)])
    assert cells(read(named, **{role: name})) == cells(read(votes))


def test_an_item_column_may_look_like_a_pattern(read):
    wide = pl.DataFrame({"^a.*$": ["no", "yes"], "ab": [1, 0]})
    assert cells(read(wide, wide=["^a.*$"])) == {("1", "^a.*$"): 0, ("2", "^a.*$"): 1}
