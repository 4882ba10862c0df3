import json

import duckdb
import polars as pl
import pytest
from support.reading import assert_same, body, cells, from_frame

from sqlirt import Model, SqlirtError, Votes
from sqlirt.database.session import Session
from sqlirt.ingest.sources.table import fingerprint, read_dataset, split_by

MEMBERS = {"subjects": "members", "party": "party", "weight": "w"}
CASES = {"items": "cases", "item_attributes": "title"}


@pytest.fixture
def db(connection):
    connection.register("made", body(range(1, 7), range(1, 5)))
    connection.execute("""
        CREATE TABLE votes AS FROM made;
        CREATE TABLE members AS
            SELECT range || '.0' AS subject, ['D', 'R'][1 + range % 2] AS party, 1.5 AS w,
                   'x' AS note FROM range(1, 9);
        CREATE TABLE cases AS
            SELECT range::DOUBLE AS item, 'case ' || range AS title, 2000 + range // 3 AS year
            FROM range(1, 5);
    """)
    return connection


def read(db, source="votes", model=None, **keywords):
    return read_dataset(db, Votes(source, **keywords), model or Model())


@pytest.mark.parametrize(
    "source",
    [
        "made",
        "VOTES",
        "order",
        "my votes",
        "a.b",
        "from 2020",
        "raw.roll-calls",
        'other.main."Odd.Name"',
        "passing",
        "parquet_view",
        "read_parquet('{folder}/votes.parquet')",
        "'{folder}/votes.parquet'",
        "SELECT * FROM votes; ",
        "-- all\nWITH v AS (FROM votes) FROM v -- of them",
        "(FROM votes)",
    ],
)
def test_any_relation_is_a_source(db, source, tmp_path):
    db.execute(f"""
        CREATE SCHEMA raw; ATTACH ':memory:' AS other; COPY votes TO '{tmp_path}/votes.parquet';
        CREATE TEMP TABLE passing AS FROM votes;
        CREATE VIEW parquet_view AS FROM '{tmp_path}/votes.parquet';
    """)
    for name in ("order", "my votes", "a.b", "from 2020", 'raw"."roll-calls', 'other"."Odd.Name'):
        db.execute(f'CREATE VIEW "{name}" AS FROM memory.main.votes')
    assert_same(
        read(db, source.format(folder=tmp_path)), from_frame(body(range(1, 7), range(1, 5)))
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"source": "absent"}, "Cannot read the votes table 'absent'"),
        ({"source": "SELECT 1; DROP TABLE votes"}, "not one SELECT"),
        ({"source": "DELETE FROM votes"}, "Cannot read.*not one SELECT"),
        ({"where": "true); DROP TABLE votes; SELECT (1"}, "not one SELECT"),
        ({"where": "colour = 1"}, "where=.*colour"),
        ({"where": "false"}, "No vote meets"),
        ({"subjects": "SELECT 0 AS subject, 1 AS p", "party": "p"}, "No line of the subjects"),
        ({"subjects": "cases"}, "no column 'subject' in the subjects table 'cases'"),
        ({"subjects": "members", "party": "pid"}, "no column 'pid' in the votes.* or the subjects"),
    ],
)
def test_refuses_and_leaves_all_as_it_was(db, keywords, message):
    before = db.execute("SHOW ALL TABLES").fetchall()
    with pytest.raises(SqlirtError, match=message):
        read(db, **keywords)
    with pytest.raises(SqlirtError, match=message), (session := Session(db)).transaction():
        read(session, **keywords)
    assert db.execute("SHOW ALL TABLES").fetchall() == before


def test_a_read_only_file_is_read_and_left_alone(db, tmp_path):
    db.execute(f"ATTACH '{tmp_path}/v.duckdb'; CREATE TABLE v.votes AS FROM votes; DETACH v")
    with duckdb.connect(tmp_path / "v.duckdb", read_only=True) as reader:
        state = "SELECT name, value FROM duckdb_settings() UNION SELECT name, '' FROM (SHOW TABLES)"
        for limit in ("", "SET memory_limit = '3000MB'"):
            reader.execute(limit or "SELECT 1")
            before = set(reader.execute(state).fetchall())
            with (session := Session(reader)).transaction():
                dataset = read_dataset(
                    session, Votes("votes"), Model(), slices_to=tmp_path / "s", memory_bytes=10**9
                )
            assert set(reader.execute(state).fetchall()) == before
    assert_same(dataset, read(db))
    assert len(dataset.votes) == 4
    assert sorted(map(str, (tmp_path / "s").iterdir())) == [piece.path for piece in dataset.votes]


def test_a_job_past_its_limit_is_told_its_need(db, tmp_path):
    with pytest.raises(SqlirtError, match=r"need about \d+ MB.*memory_limit is 5 MB"):
        read_dataset(db, Votes("votes"), Model(), slices_to=tmp_path, memory_bytes=5_000_000)
    assert not list(tmp_path.iterdir())


def test_tables_join_across_types_and_double_no_vote(db):
    db.execute("INSERT INTO members FROM members; DELETE FROM members WHERE subject = '6.0'")
    db.execute("INSERT INTO members VALUES ('1', NULL, 1.5, 'y'), ('8', 'other', 1, 'y')")
    dataset = read(db, subjects="members", party="party", term="year", **CASES)
    assert dataset.rows["party"].to_list() == ["R", "D", "R", "D", "R", None]
    assert dataset.items.select("term", "attributes").row(2) == ("2001", {"title": "case 3"})
    assert cells(dataset) == cells(read(db))
    assert dataset.dropped.is_empty()
    db.execute(
        "INSERT INTO members VALUES ('1', 'I', 1.5, 'y'); INSERT INTO cases VALUES (1, '', 7)"
    )
    with pytest.raises(SqlirtError, match="'party' conflicts for subject '1'"):
        read(db, subjects="members", party="party")
    with pytest.raises(SqlirtError, match="several values of 'year'"):
        read(db, items="cases", term="year")


def test_where_sees_the_tables(db):
    db.execute(
        "INSERT INTO members VALUES ('1', 'R', 1.5, 'y'); DELETE FROM members WHERE subject = '4.0'"
    )

    def kept(where):
        dataset = read(
            db, model=Model(keep_unanimous=True), where=where, subjects="members", **CASES
        )
        assert dataset.dropped.is_empty()
        return "".join(dataset.rows["subject"]), "".join(dataset.items["item"])

    assert kept("party = 'R' AND year = 2000 -- note") == ("135", "12")
    assert kept("subjects.party IS DISTINCT FROM 'R' AND items.item > 3") == ("246", "4")
    assert kept("subject < 3 OR \"Note\" = 'z'") == ("12", "1234")


def test_enums_keep_their_order_and_odd_types_their_text(db):
    source = """
        SELECT ('00000000-0000-0000-0000-00000000000' || subject)::UUID AS subject,
               ['a', 'A', 'b', 'B'][item] COLLATE NOCASE AS item, response::HUGEINT AS response,
               (CASE WHEN item < 3 THEN 'pre' ELSE 'post' END)::ENUM('pre', 'post') AS term,
               'low'::ENUM('low', 'high') AS ideology
        FROM votes"""
    dataset = read(db, source, term="term", ideology="ideology")
    assert dataset.items["item"].to_list() == ["A", "B", "a", "b"]
    assert dataset.terms["term"].to_list() == ["pre", "post"]
    assert list(dataset.value_labels["ideology"]) == ["low", "high"]
    assert dataset.rows["subject"][0].endswith("-000000000001")


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ("CREATE OR REPLACE TABLE votes AS FROM votes ORDER BY item DESC, subject DESC", False),
        ("UPDATE members SET note = 'z'", False),
        ("UPDATE members SET party = 'I' WHERE subject = '8.0'", False),
        ("UPDATE members SET party = 'I' WHERE subject = '2.0'", True),
        ("UPDATE members SET w = 2 WHERE subject = '2.0'", True),
        ("UPDATE cases SET title = NULL WHERE item = 2", True),
        ("UPDATE votes SET response = 1 - response WHERE subject < 3 AND item = 1", True),
        ("DELETE FROM votes WHERE subject = 1 AND item = 1", True),
        ("INSERT INTO votes VALUES (1, 1, 0), (1, 1, 0)", True),
    ],
)
def test_the_fingerprint_follows_what_is_used(db, change, counts):
    votes = Votes("votes", **MEMBERS, **CASES)
    before = fingerprint(db, votes, Model())
    db.execute(change)
    after = fingerprint(db, votes, Model())
    assert (after != before) == counts
    assert after == read_dataset(db, votes, Model()).fingerprint


@pytest.mark.parametrize(
    ("column", "names"),
    [("item", ["1", "2", "3", "4"]), ("PARTY", ["D", "O'R"]), ("year", ["2000", "later"])],
)
def test_groups_share_out_the_votes(db, column, names):
    db.execute("UPDATE members SET party = 'O''R' WHERE party = 'R'")
    labels = {"year": {2001: "later"}}
    votes = Votes("votes", where="subject < 6 OR false", value_labels=labels, **MEMBERS, **CASES)
    groups = split_by(db, votes, column)
    assert list(groups) == names
    stored = [Votes.from_dict(json.loads(json.dumps(group.to_dict()))) for group in groups.values()]
    parts = [cells(read_dataset(db, group, Model(keep_unanimous=True))) for group in stored]
    assert sorted(pair for part in parts for pair in part.items()) == sorted(
        cells(read_dataset(db, votes, Model())).items()
    )


def test_groups_of_a_wide_table_keep_their_row_numbers(db):
    db.register("wide", pl.DataFrame({"a": [0, 0, 1, 1], "state": ["X", "Y", "X", "Y"]}))
    groups = split_by(db, Votes("wide", wide="*"), "state")
    assert cells(read_dataset(db, groups["Y"], Model())) == {("2", "a"): 0, ("4", "a"): 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE members SET party = NULL WHERE subject = '1.0'", "4 votes have no value"),
        ("INSERT INTO members VALUES ('1', 'I', 1, '')", "4 votes would be in two"),
        ("ALTER TABLE members DROP party", "no column 'party'"),
    ],
)
def test_no_vote_is_in_two_groups_or_none(db, change, message):
    db.execute(change)
    with pytest.raises(SqlirtError, match=message):
        split_by(db, Votes("votes", subjects="members"), "party")


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_an_infinite_date_is_a_label_like_any_other(db, kind):
    source = f"SELECT *, ['infinity', '-infinity', NULL][item]::{kind} AS ends FROM votes"
    ends = read(db, source, item_attributes="ends").items["attributes"].struct["ends"]
    assert ends.to_list() == ["infinity", "-infinity", None, None]


def test_a_source_that_samples_at_random_is_read_once(db):
    source = "SELECT * FROM made, range(50) WHERE random() < 0.5"
    dataset = read(db, source, subject=["subject", "range"])
    assert dataset.votes.n_votes == dataset.items["n_votes"].sum() == dataset.rows["n_votes"].sum()


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("state = 'X' -- not by item", {("1", "a"), ("1", "b"), ("3", "a"), ("3", "b")}),
        ("state = 'X' AND item <> 'b'", {("1", "a"), ("3", "a")}),
    ],
)
def test_where_on_a_wide_table_sees_its_rows_and_its_cells(db, where, kept):
    db.register("wide", pl.DataFrame({"a": [0, 0, 1, 1], "b": [1, 1, 0, 0], "state": list("XYXY")}))
    votes = Votes("wide", wide=["a", "b"], where=where)
    dataset = read_dataset(db, votes, Model())
    assert cells(dataset).keys() == kept
    assert dataset.fingerprint == fingerprint(db, votes, Model())
