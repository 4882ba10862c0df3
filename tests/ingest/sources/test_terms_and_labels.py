from datetime import date

import polars as pl
import pytest
from support.reading import ballots, body, cells, dropped

from sqlirt import Model, SqlirtError

DYNAMIC = Model(walk_variance=0.1, keep_unanimous=False)


def over(terms):
    return pl.concat(
        body([1, 2], [place]).with_columns(term=pl.lit(term)) for place, term in enumerate(terms)
    )


@pytest.mark.parametrize(
    ("terms", "times"),
    [
        ([80, 100, 101], [80, 100, 101]),
        (["80", "100.0", "101"], [80, 100, 101]),
        ([date(2019, 12, 1), date(2020, 1, 1), date(2024, 1, 1)], [0, 1, 2]),
        (["wave 2", "Wave 9", "wave 10"], [0, 1, 2]),
        ([9.5, 10.25, 10.5], [0, 1, 2]),
        (["2020-1-9", "2020-1-10", "2020-10-1"], [0, 1, 2]),
        (["13/12/2023", "1/2/2024", "2/2/2024"], [0, 1, 2]),
        (["Dec 2023", "Jan 2024", "April 2024"], [0, 1, 2]),
        ([20211231, 20220115, 20220201], [0, 1, 2]),
        (["11/18/66", "1/13/70", "1/13/02"], [0, 1, 2]),
        (["202111", "202112", "202201"], [0, 1, 2]),
        ([100_000, 100_001, 100_005], [100_000, 100_001, 100_005]),
        (["30sep2021", "15jan2022", "2feb2022"], [0, 1, 2]),
        (["Q4 2019", "Q1 2020", "Q2 2020"], [0, 1, 2]),
        (["Fall 2019", "Spring 2020", "Fall 2021"], [0, 1, 2]),
        (["93rd", "101st", "112th"], [0, 1, 2]),
        (["99-2", "100-1", "100-2"], [0, 1, 2]),
        (["1 pre", "2 post", "3 follow-up"], [0, 1, 2]),
        (["wave A", "wave B", "wave C"], [0, 1, 2]),
    ],
)
def test_terms_keep_their_natural_order(read, terms, times):
    dataset = read(over(terms).reverse(), DYNAMIC)
    assert dataset.terms["time"].to_list() == times
    assert dataset.terms["term"].to_list() == dataset.items["term"].to_list()
    assert dataset.rows["time"].to_list() == times * 2


@pytest.mark.parametrize(
    "terms",
    [
        ["1/2/2024", "2/1/2024"],
        ["Spring 2020", "Fall 2020"],
        ["pre", "post"],
        ["pilot 2", "main 1"],
        ["Dec", "Jan"],
        ["31/1", "1/2"],
        ["5 janvier 2020", "3 février 2020"],
    ],
)
def test_terms_of_unclear_order_need_one(read, terms):
    for model in (DYNAMIC, Model()):
        with pytest.raises(SqlirtError, match=r"terms in 'term'.*term_order"):
            read(over(terms), model, term="term")
    for order in ({"term_order": terms}, {"value_labels": {"term": {t: t for t in terms}}}):
        assert read(over(terms), DYNAMIC, **order).terms["term"].to_list() == terms


def test_a_given_order_is_followed_or_refused(read):
    assert read(over([1, 9]), DYNAMIC, term_order=[9, 1]).terms.rows() == [("9", 0), ("1", 1)]
    with pytest.raises(SqlirtError, match=r"term_order .* lacks '9'"):
        read(over([1, 9]), DYNAMIC, term_order=[1])
    with pytest.raises(SqlirtError, match="no term"):
        read(body([1, 2], [1]), term_order=[1])


def test_a_dynamic_model_needs_terms(read):
    with pytest.raises(SqlirtError, match="needs the term"):
        read(body([1, 2], [1]), DYNAMIC)


@pytest.fixture
def careers():
    """Subject c skips term 2, and changes party. Term 3 has only a unanimous item."""
    rows = [(s, t, y, t, s.upper()) for t in (1, 2, 5) for s, y in (("a", 0), ("b", 1))]
    rows += [("c", 1, 1, 1, "X"), ("c", 5, 1, 5, "Y"), ("a", 3, 1, 3, "A"), ("d", 2, 0, 2, None)]
    return ballots(rows, ["subject", "item", "response", "term", "party"])


def test_a_gap_has_a_row_without_votes(read, careers):
    dataset = read(careers, DYNAMIC, party="party")
    rows = dataset.rows.select("subject", "term", "time", "party", "n_votes").rows()
    assert rows[8:] == [
        ("c", "1", 1, "X", 1),
        ("c", "2", 2, "X", 0),
        ("c", "3", 3, "X", 0),
        ("c", "5", 5, "Y", 1),
        ("d", "2", 2, None, 1),
    ]
    assert dataset.dropped.rows() == [(None, "3", "3", "unanimous", 1)]


def test_a_static_row_has_its_latest_labels(read, careers):
    dataset = read(careers, term="term", party="party")
    assert dataset.rows.select("subject", "term", "party", "n_votes").row(2) == ("c", None, "Y", 2)
    assert dataset.term_labels.filter(row=2)["party"].to_list() == ["X", "Y"]


def test_a_recurring_item_has_no_term(read):
    votes = over([1, 2]).with_columns(item=0, wording=pl.col("term") * 10)
    items = read(votes, DYNAMIC, item_attributes="wording").items
    assert items.select("term", "n_votes", "attributes").rows() == [(None, 4, {"wording": "20"})]


def test_a_vote_without_a_term_is_dropped_only_where_time_counts(read):
    votes = pl.concat([over([1]), over([1, None])[2:]], how="vertical_relaxed")
    assert dropped(read(votes, term="term")) == {}
    assert dropped(read(votes, DYNAMIC))["no term"] == 2


def test_conflicting_labels_are_refused(read):
    votes = body([1, 2], [1, 2]).with_columns(party=pl.Series(["D", None, "R", "I"]))
    assert read(votes[:3], party="party").rows["party"].to_list() == ["D", "R"]
    with pytest.raises(SqlirtError, match="'party' conflicts for subject '2': it holds 'I', 'R'"):
        read(votes, party="party")


def test_labels_of_the_model_and_of_codes(read):
    votes = body([1, 2, 3], [1]).with_columns(
        pid=pl.Series([2.0, 1.0, 7.0]), age=pl.Series([30.5, 41.0, None]), region=pl.lit("West")
    )
    model = Model(positive={"region": "West"}, covariates=["age", "party"])
    texts = {2: "Republican", 1: "Democrat"}
    dataset = read(votes, model, party="pid", value_labels={"pid": texts})
    assert dataset.rows["party"].to_list() == ["Republican", "Democrat", "7"]
    assert dataset.rows["attributes"].struct["age"].to_list() == ["30.5", "41", None]
    assert dataset.numeric_attributes == {"age"}
    assert dataset.value_labels == {"party": {"2": "Republican", "1": "Democrat"}}
    assert dataset.roles == {"pid": "party"}
    with pytest.raises(SqlirtError, match="no column 'state'"):
        read(votes, Model(covariates=["state"]))


@pytest.mark.parametrize("weights", [[1, None], [1, -1], [1.0, float("inf")], ["1", "x"], [0, 0]])
def test_bad_weights_are_refused(read, weights):
    with pytest.raises(SqlirtError, match=r"weight.*'w'"):
        read(body([1, 2], [1]).with_columns(w=pl.Series(weights)), weight="w")


def test_texts_for_a_column_that_is_not_there_are_refused(read):
    votes = over([1, 2]).with_columns(pid3=1)
    with pytest.raises(SqlirtError, match=r"'pid'.*value_labels. Did you mean 'pid3'"):
        read(votes, party="pid3", value_labels={"pid": {1: "Democrat"}})


def test_a_party_is_one_in_any_letter_case_and_an_id_is_not(read):
    votes = body([1, 2, 3], [1, 2]).with_columns(
        party=pl.Series(["LEFT", "Left", "Left", "Left", "\uff4ceft", "\uff4ceft"]),
        name=pl.Series(["ANN", "Ann", "Bo", "Bo", "Cy", "Cy"]),
        code=pl.Series(list("aaAAbb")),
    )
    rows = read(votes, party="party", name="name", attributes="code").rows
    assert rows["party"].to_list() == ["Left"] * 3
    assert rows["name"].to_list() == ["Ann", "Bo", "Cy"]
    assert rows["attributes"].struct["code"].to_list() == ["a", "A", "b"]


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["0,55", "1,250"], [0.55, 1.25]),
        (["1.234,5", "2"], [1234.5, 2]),
        (["1,234.5", "987"], [1234.5, 987]),
        (["1 200,5", "12\u202f000"], [1200.5, 12000]),
        (["1'200.5", "2"], [1200.5, 2]),
        (["1.5", " 2 "], [1.5, 2]),
    ],
)
def test_text_is_a_number_where_it_is_used_as_one(read, texts, numbers):
    votes = body([1, 2], [1]).with_columns(w=pl.Series(texts), topics=pl.Series(["1,2", "2,10"]))
    rows = read(votes, weight="w", attributes="topics").rows
    assert rows["weight"].to_list() == numbers
    assert rows["attributes"].struct["topics"].to_list() == ["1,2", "2,10"]
    if "," in texts[0]:
        dataset = read(votes, Model(covariates=["w"]))
        assert dataset.numeric_attributes == {"w"}
        assert dataset.rows["attributes"].struct["w"].cast(pl.Float64).to_list() == numbers


@pytest.mark.parametrize("text", ["about 0.55", "1,234", "1 2"])
def test_a_weight_that_is_no_plain_number_is_shown(read, text):
    with pytest.raises(SqlirtError, match=f"weight 'w' is '{text}' for subject '2'"):
        read(body([1, 2], [1]).with_columns(w=pl.Series(["1", text])), weight="w")


def test_user_missing_codes_belong_to_their_column(read):
    wide = pl.DataFrame({"a": [1, 2, 8], "b": [8, 1, 2], "age": [30, 999, 8]})
    declared = {"a": [8], "b": [8], "age": [999]}
    dataset = read(
        wide, wide=["a", "b"], yes=1, no=2, levels={"b": [1, 2, 8]}, attributes="age",
        user_missing=declared,
    )  # fmt: skip
    assert (cells(dataset)["1", "b"], dropped(dataset)) == (2, {"missing code 8": 1})
    assert dataset.rows["attributes"].struct["age"].to_list() == ["30", None, "8"]
