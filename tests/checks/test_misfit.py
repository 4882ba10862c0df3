import numpy as np
import polars as pl
import pytest
from scipy.special import expit, ndtr, roots_hermitenorm

import sqlirt
from sqlirt import Model, SqlirtError
from sqlirt.checks.pairs import _NORMAL_POSTERIOR_ERROR


def test_data_from_the_model_raise_few_alarms(each_kind):
    subjects, items = each_kind.subject_misfit(), each_kind.item_misfit()
    assert len(subjects) == (each_kind.scores()["n_votes"] > 0).sum()
    assert len(items) == each_kind.record.n_items
    assert abs(subjects["z"].mean()) < 0.4
    assert 0.7 < subjects["z"].std() < 1.15
    for table in (subjects, items):
        assert table["z"].is_sorted(descending=True)
        assert table["misfit"].mean() <= 0.02
        assert table["infit"].mean() == pytest.approx(1, abs=0.08)
    if each_kind.record.dims == 1:
        assert not each_kind.ends_against_middle()["flagged"].any()
    else:
        with pytest.raises(SqlirtError, match="in one dimension"):
            each_kind.ends_against_middle()


def answers_of(rng, subjects, items):
    utility = np.outer(rng.standard_normal(subjects), rng.lognormal(0, 0.35, items))
    return (utility + rng.standard_normal(utility.shape) > rng.normal(0, 0.8, items)).astype(int)


def as_votes(answers):
    subject, item = np.indices(answers.shape).reshape(2, -1) + 1
    return pl.DataFrame({"subject": subject, "item": item, "response": answers.ravel()})


@pytest.fixture(scope="module")
def planted(store):
    """A chamber with a protester at each end, a coin tosser, 15 miskeyed votes and an item
    of both ends."""
    truth = sqlirt.simulate(subjects=100, items=300, observed=1, seed=3)
    by_theta = truth.subjects.sort("theta")["subject"].to_list()
    cast = {"left": by_theta[1], "right": by_theta[-2], "coin": by_theta[30]}
    answers = truth.votes.sort("subject", "item")["response"].to_numpy().reshape(100, -1).copy()
    rng = np.random.default_rng(0)
    for end, opposite in (("left", by_theta[75]), ("right", by_theta[25])):
        crossing = rng.random(300) < 0.3
        answers[cast[end] - 1, crossing] = answers[opposite - 1, crossing]
    answers[cast["coin"] - 1] = rng.integers(0, 2, 300)
    # The model puts those three in the middle, where few votes surprise. This one stays at its end.
    cast["miskeyed"] = by_theta[10]
    leads = truth.items.select(
        pl.col("beta") * truth.subjects["theta"][by_theta[10] - 1] - pl.col("tau")
    )
    answers[by_theta[10] - 1, leads.to_series().abs().arg_sort()[-60::4]] ^= 1
    answers[:, 0] = np.isin(np.arange(1, 101), by_theta[:20] + by_theta[-20:])
    return store.fit("planted", as_votes(answers)), {role: str(key) for role, key in cast.items()}


def test_planted_subjects_and_the_planted_item_fit_worst(planted):
    version, cast = planted
    subjects = version.subject_misfit()
    assert set(subjects.filter("misfit")["subject"]) == set(cast.values())
    assert subjects["infit"][:3].min() > 1.3
    assert version.item_misfit().filter("misfit")["item"].to_list() == ["1"]


def test_protesters_are_flagged_and_a_coin_tosser_is_not(store):
    """Three at each end join the other side, each end on its own tenth of the items."""
    truth = sqlirt.simulate(subjects=100, items=300, observed=1, seed=2_000_000)
    by_theta = truth.subjects.sort("theta")["subject"].to_numpy() - 1
    answers = truth.votes.sort("subject", "item")["response"].to_numpy().reshape(100, -1).copy()
    protesters = np.r_[by_theta[:3], by_theta[-3:]]
    answers[protesters[:3], :30] = answers[by_theta[75], :30]
    answers[protesters[3:], 30:60] = answers[by_theta[25], 30:60]
    answers[by_theta[30]] = np.random.default_rng(0).integers(0, 2, 300)
    flagged = store.fit("protests", as_votes(answers)).ends_against_middle().filter("flagged")
    assert set(flagged["subject"].cast(int)) == set(protesters + 1)
    assert (flagged["robust_theta"] / flagged["theta"] > 1).all()


def test_the_most_surprising_votes(planted):
    version, cast = planted
    worst = version.surprising_votes(20)
    assert len(worst) == 20
    assert worst["probability"].is_sorted() and worst["probability"].max() < 0.01
    assert worst["subject"].is_in(cast.values()).mean() > 0.8  # they cast 4% of the votes
    assert (worst["response"] != worst["expected_response"]).all()
    own = version.surprising_votes(1000, subject=cast["coin"])
    assert len(own) == version.record.n_items
    one = version.surprising_votes(subject=worst["subject"][0], item=worst["item"][0])
    assert one.equals(worst.head(1))


@pytest.mark.parametrize("link", ["probit", "logit"])
def test_a_votes_probability_is_that_of_leaving_it_out(store, link):
    """Against quadrature, on a survey so short that a vote moves its subject far."""
    truth = sqlirt.simulate("survey", subjects=1500, items=4, observed=1, levels=[2, 3])
    version = store.fit("short", truth.votes, Model(link=link), levels=truth.levels)
    nodes, weights = roots_hermitenorm(61)
    slopes = dict(version.items()["item", "beta"].rows())
    cdf, table = ndtr if link == "probit" else expit, {}
    for (item,), steps in version.thresholds().group_by("item"):
        below = cdf(steps["tau"].to_numpy()[:, None] - slopes[item] * nodes)
        table[item] = np.diff(below, axis=0, prepend=0, append=1)
    found = version.surprising_votes(20_000).sort("subject", "item")
    each = np.array([table[item][int(level)] for item, level in found["item", "response"].rows()])
    each = each.reshape(1500, 4, -1)
    joint = each.prod(1, keepdims=True) * weights
    exact = (joint.sum(-1) / (joint / np.maximum(each, 1e-300)).sum(-1)).ravel()
    at_the_estimates = version.record.log_likelihood / len(exact)
    assert np.abs(found["probability"].to_numpy() - exact).mean() < 0.01
    assert found["probability"].log().mean() == pytest.approx(np.log(exact).mean(), abs=0.01)
    assert at_the_estimates > np.log(exact).mean() + 0.1


def test_a_huge_short_survey_does_not_show_the_checks_own_errors_as_misfit(store):
    """Both checks take a short record's posterior for normal, and allow for that."""
    rng = np.random.default_rng(2_000_000)
    version = store.fit("huge", as_votes(answers_of(rng, 60_000, 6)))
    assert version.item_misfit()["z"].max() < 3
    pairs = version.item_pairs()
    assert pairs["outside"].sum() <= 2
    error = (pairs["observed"] - pairs["expected"]).pow(2).mean() ** 0.5
    assert error == pytest.approx(_NORMAL_POSTERIOR_ERROR, rel=0.5)


def test_sanders_votes_from_the_far_left(store, public):
    folder = public / "data" / "voteview"
    votes = pl.read_csv(folder / "S117_votes.csv", columns=["icpsr", "rollnumber", "cast_code"])
    codes = {"yes": [1, 2, 3], "no": [4, 5, 6], "missing": [0, 7, 8, 9]}
    roles = {"subject": "icpsr", "item": "rollnumber", "response": "cast_code"}
    flagged = (
        store.fit("senate", votes, method="em", **roles, **codes)
        .ends_against_middle()
        .filter("flagged")
    )
    assert flagged["subject"][0] == "29147" and len(flagged) < 6


@pytest.mark.parametrize(
    ("macro", "keywords", "message"),
    [
        ("surprising_votes", {"n": 0}, "n is 0. Give a whole number from 1"),
        ("surprising_votes", {"subject": "nobody"}, "no subject 'nobody'"),
        ("surprising_votes", {"item": "nil"}, "no item 'nil'"),
        ("item_curves", {"points": 2.5}, "points is 2.5"),
        ("item_information", {"item": "nil"}, "no item 'nil'"),
        ("item_shares", {"bins": None}, "bins is NULL"),
        ("test_information", {"term": 7}, "no term '7'"),
        ("ends_against_middle", {"dim": 2}, "no dimension 2"),
    ],
)
def test_bad_arguments_are_named(fitted, macro, keywords, message):
    with pytest.raises(SqlirtError, match=message):
        getattr(fitted["everything" if "term" in keywords else "legislature"], macro)(**keywords)
