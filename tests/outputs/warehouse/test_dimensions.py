import pytest

import sqlirt


def test_dimensions_in_another_order_are_not_compared_there(remote, tmp_path):
    store = sqlirt.connect(tmp_path / "scores.duckdb", postgres=remote.address)
    votes = sqlirt.simulate("survey", subjects=60, items=8, dims=2, correlation=0.3).votes
    odd, even = ["1", "3", "5", "7"], ["2", "4", "6", "8"]
    for named in ({"a": odd, "b": even}, {"b": even, "a": odd}):
        store.fit("m", votes, loadings=named, method="em", individuals=True, to_postgres=True)
    assert remote.psql("SELECT dimensions FROM irt.versions WHERE published") == '["b", "a"]'
    with pytest.raises(RuntimeError, match="differ in dimensions"):
        remote.psql("SELECT * FROM irt.changes('m', 1)")
