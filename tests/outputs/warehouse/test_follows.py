import pytest

import sqlirt


def test_positions_and_intercepts_answer_there(remote, tmp_path):
    """The tables there have another `position`: the order of their rows."""
    store = sqlirt.connect(tmp_path / "scores.duckdb", postgres=remote.address)
    votes = sqlirt.simulate(likelihood="follows", items=40).votes
    version = store.fit("f", votes, likelihood="follows", method="em", to_postgres=True)
    for query, here in [
        ("SELECT position FROM irt.items('f')", version.items()["position"]),
        ("SELECT position FROM irt.current_items ORDER BY item::int", version.items()["position"]),
        ("SELECT intercept FROM irt.scores('f')", version.scores()["intercept"]),
    ]:
        assert [float(line) for line in remote.psql(query).split()] == pytest.approx(here.to_list())
