import sqlirt

ADD = """
INSERT INTO votes SELECT s, i, (s + (s * i * 7919) % 11 > 12)::int, '{0}'
FROM generate_series(1, 16) s, generate_series(1, 10) i
"""


def test_a_family_read_from_postgresql_takes_in_a_new_group(remote, tmp_path):
    remote.psql("CREATE TABLE votes (subject int, item int, response int, chamber text)")
    remote.psql(ADD.format("House"))
    store = sqlirt.connect(tmp_path / "scores.duckdb", postgres=remote.address, push=False)
    [house] = store.fit("m", "postgres:votes", by="chamber").values()
    assert house.specification["votes"]["source"] == "postgres:votes"
    remote.psql(ADD.format("Senate"))
    refreshed = store.refresh("m")
    assert refreshed["m/House"] is None
    assert refreshed["m/Senate"].scores().equals(house.scores())
