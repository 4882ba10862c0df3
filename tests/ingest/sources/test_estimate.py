import subprocess
import sys

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import sqlirt
from sqlirt import EM, Model, SqlirtError, Votes


@pytest.fixture(scope="module")
def survey():
    return sqlirt.simulate("survey", subjects=400, items=20)


def test_recovers_the_truth(survey):
    fit = sqlirt.estimate(survey.votes)
    assert fit.converged and fit.sweeps > 0 and fit.engine_seconds > 0
    assert abs(np.corrcoef(fit.scores()["theta"], survey.subjects["theta"])[0, 1]) > 0.85
    assert len(fit.items()) == 20 and fit.dropped.is_empty()
    assert "400 ideal points" in repr(fit)


def test_gives_the_numbers_of_the_store(survey, connection):
    votes = survey.votes.join(survey.subjects.select("subject", "party", "weight"), on="subject")
    model = Model(positive={"party": "Right"})
    connection.register("votes", votes.reverse())
    version = sqlirt.connect(connection).fit("m", Votes("votes", weight="weight"), model)
    columns = ["subject", "party", "theta", "sd", "n_votes"]
    assert_frame_equal(
        sqlirt.estimate(votes, model).scores()[columns],
        version.scores()[columns],
        check_row_order=False,
        check_dtypes=False,
    )


def test_streams_under_a_memory_limit(survey):
    streamed = sqlirt.estimate(survey.votes, method=EM(memory_limit="1GB"))
    assert len(streamed.dataset.votes) == 4
    whole = sqlirt.estimate(survey.votes).scores()
    np.testing.assert_allclose(streamed.scores()["theta"], whole["theta"], atol=0.01)


def test_says_when_it_has_not_converged(survey):
    with pytest.warns(RuntimeWarning):
        assert not sqlirt.estimate(survey.votes, method=EM(max_sweeps=1)).converged


def test_refuses_what_it_cannot_do(survey):
    with pytest.raises(SqlirtError, match="where needs a database"):
        sqlirt.estimate(survey.votes, where="item < 3")
    with pytest.raises(SqlirtError, match="Give a Model and then"):
        sqlirt.estimate(survey.votes, EM())


def test_needs_no_duckdb():
    script = "import sys, numpy, sqlirt; sqlirt.estimate(numpy.tri(6)); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "polars" in loaded and "duckdb" not in loaded
