"""Who reads what in PostgreSQL, and which store may write there."""

import shutil
from dataclasses import replace

import pytest
from support.backups import restored
from support.commands import run
from support.first_release import unpacked
from support.polls import POLL, STEADY, add_answers, people_in, wave

import sqlirt
from sqlirt.errors import WarehouseError

ROLES = ("stranger", "analyst", "granted")


@pytest.fixture
def remote(remote):
    """With three roles that have no rights yet."""
    remote.psql(*(f"CREATE ROLE {role}" for role in ROLES))
    yield remote
    remote.psql(f"DROP OWNED BY {', '.join(ROLES)}", f"DROP ROLE {', '.join(ROLES)}")


def open_the_schema(remote):
    everyone = ", ".join(ROLES)
    remote.psql(
        f"GRANT USAGE ON SCHEMA irt TO {everyone}",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA irt TO {everyone}",
    )


def seen_by(remote, role="postgres"):
    """All that the role can read in the tables and views."""
    names = remote.psql(
        "SELECT table_name FROM information_schema.tables WHERE table_schema = 'irt'"
    )
    rows = remote.psql(f"SET ROLE {role}", *(f"TABLE irt.{name}" for name in names.split()))
    return "\n".join(sorted(rows.splitlines()))  # their order changes with PostgreSQL's statistics


@pytest.fixture
def poll(remote, tmp_path):
    """A store whose model `poll` reads a table that only the analyst may."""
    wave(1, 240, tiny=3).write_csv(tmp_path / "answers.csv")
    remote.psql(
        "CREATE SCHEMA private; CREATE TABLE private.answers (subject text, name text, email text, "
        "party text, region text, weight float8, wave int, item text, response int)",
        f"\\copy private.answers FROM '{tmp_path / 'answers.csv'}' CSV HEADER",
        "GRANT USAGE ON SCHEMA private TO analyst",
        "GRANT SELECT ON private.answers TO analyst, stranger",
    )
    store = sqlirt.connect(tmp_path / "scores.duckdb", postgres=remote.address)
    store.fit("poll", replace(POLL, source="postgres:private.answers"), **STEADY)
    open_the_schema(remote)
    return store


def test_respondents_reach_only_who_reads_their_source_or_was_granted_them(remote, poll):
    remote.psql("INSERT INTO irt.readers VALUES ('poll', 'granted'), ('other', 'stranger')")
    count = "SELECT count(*) FROM irt.{}('poll')"
    for role in ("analyst", "granted"):
        assert len(people_in(seen_by(remote, role))) == 240
        found = remote.psql(f"SET ROLE {role}", *map(count.format, ("scores", "scores_by_party")))
        assert found.split() == ["240", "3"]
    visible = seen_by(remote, "stranger")
    assert not people_in(visible) and "Tiny" not in visible
    crossed = "SELECT count(*) FROM irt.scores_by('poll', ARRAY['region', 'term'], party := 'Left')"
    assert int(remote.psql("SET ROLE analyst", crossed)) > 0
    with pytest.raises(RuntimeError, match="that the role stranger may read"):
        remote.psql("SET ROLE stranger", crossed)
    for macro in ("scores", "ranks", "changes"):
        with pytest.raises(RuntimeError, match="not its individuals"):
            remote.psql("SET ROLE stranger", count.format(macro))
    found = remote.psql("SET ROLE stranger", *map(count.format, ("items", "scores_by_party")))
    assert found.split() == ["10", "2"]

    remote.psql("ALTER TABLE private.answers ENABLE ROW LEVEL SECURITY")
    assert not people_in(seen_by(remote, "analyst"))
    poll.configure("poll", individuals=True)
    assert len(people_in(seen_by(remote, "stranger"))) == 240
    poll.configure("poll", individuals=False)
    assert not people_in(seen_by(remote, "stranger"))


def test_a_query_is_open_to_who_reads_all_that_it_reads(remote, poll):
    remote.psql(
        "CREATE TABLE waves AS SELECT 1 AS wave; GRANT USAGE ON SCHEMA public TO PUBLIC",
        "GRANT SELECT ON waves TO PUBLIC",
        "CREATE FUNCTION secret() RETURNS SETOF private.answers LANGUAGE sql "
        "AS 'TABLE private.answers'",
    )
    for number, relation in {2: "private.answers", 3: "secret()"}.items():
        poll.fit("poll", f"postgres:SELECT * FROM {relation} JOIN waves USING (wave)")
        query = f"SELECT count(*) FROM irt.all_scores WHERE version = {number}"
        counts = [remote.psql(f"SET ROLE {role}", query) for role in ("stranger", "analyst")]
        assert counts == ["0", "240" if number == 2 else "0"]


def test_forget_rename_and_drop_reach_the_copy(remote, poll):
    path = poll.database.path
    remote.psql("INSERT INTO irt.readers VALUES ('poll', 'granted')")
    poll.fit("poll")
    assert "not the copy of 'poll'" in run("forget", path, "poll", "person-10009", code=1).stderr
    poll.forget("poll", "person-10010")
    assert people_in(seen_by(remote)) == set(range(10000, 10240)) - {10009, 10010}
    poll.rename("poll", "tracker")
    assert remote.psql("SET ROLE granted", "SELECT count(*) FROM irt.scores('tracker')") == "238"
    sqlirt.connect(path, push=False).drop("tracker")
    poll.try_refresh()
    assert not people_in(seen_by(remote)) and not remote.psql("TABLE irt.readers")


@pytest.mark.parametrize("twin", [lambda p: shutil.copy(p, p.with_name("copy.duckdb")), restored])
def test_a_copy_or_a_backup_cannot_push_over_what_came_after_it(remote, tmp_path, twin):
    path = add_answers(tmp_path / "poll.duckdb", wave(1, 60))
    store = sqlirt.connect(path, postgres=remote.address)
    store.fit("poll", "answers", method="em", to_postgres=True)
    stale = sqlirt.connect(twin(path), postgres=remote.address)
    assert stale.refresh("poll") is None
    store.forget("poll", "person-10001")
    production = seen_by(remote)
    for call in (stale.refresh, stale.fit):
        with pytest.raises(WarehouseError, match=r"a copy or a backup.*DELETE FROM"):
            call("poll")
    assert seen_by(remote) == production
    # A store that has only moved is the same store.
    assert sqlirt.connect(restored(path), postgres=remote.address).fit("poll").published
    remote.psql("DELETE FROM irt.publisher")
    stale.refresh("poll")
    assert 10001 in people_in(seen_by(remote))


def test_a_schema_that_the_first_release_pushed_is_upgraded_in_place(remote, tmp_path):
    store = sqlirt.connect(unpacked(tmp_path), postgres=remote.address)
    remote.restore(tmp_path / "postgres.sql")
    open_the_schema(remote)
    remote.psql(
        "REVOKE ALL ON FUNCTION irt.scores_by FROM PUBLIC",
        "GRANT EXECUTE ON FUNCTION irt.scores_by TO granted",
        "CREATE VIEW parties AS SELECT * FROM irt.scores_by_party('senate')",
        "CREATE VIEW members AS SELECT * FROM irt.scores('senate', version := 1)",
    )
    models = "SELECT DISTINCT model FROM irt.current_scores ORDER BY 1"
    members = remote.psql("TABLE members")
    assert remote.psql("SET ROLE stranger", models).split() == ["remote", "senate"]

    remote.psql("INSERT INTO irt.versions VALUES ('senate', 9, false, 1, 'of a later copy')")
    with pytest.raises(WarehouseError, match="a copy or a backup"):
        store.refresh("remote")
    remote.psql("DELETE FROM irt.versions WHERE version = 9")
    remote.psql("DELETE FROM private.answers WHERE subject = 1")
    assert store.refresh("remote").published
    assert remote.psql("SET ROLE stranger", models).split() == ["senate"]
    assert remote.psql(models).split() == ["remote", "senate"]
    assert remote.psql("TABLE members") == members
    parties = store.version("senate").scores_by_party()
    assert remote.psql("SELECT sum(n) FROM parties") == str(parties["n"].sum())
    query = "SELECT sum(n), count(mean_score) FROM irt.scores_by('senate', ARRAY['party'])"
    found = remote.psql("SET ROLE granted", query, "SELECT count(*) > 0 FROM irt.runs")
    assert found.split() == [f"{parties['n'].sum()}|{len(parties)}", "t"]
    with pytest.raises(RuntimeError, match="permission denied for function"):
        remote.psql("SET ROLE stranger", query)
