"""Long and wide files with the user's own mapping, and what holds for every load."""

import duckdb
import pandas as pd
import pyreadstat
import pytest
from support.reading import cells, dropped

from sqlirt import SqlirtError
from sqlirt.database.connection import Database
from sqlirt.ingest.load import load, source_names

LONG = "who,bill,cast\n007,1.1,Yes\n7,1.1,no\nNA,1.1,yes\n007,1.10,no\n7,1.10,yes\nNA,1.10,NA\n"
MAPPING = {"subject": "who", "item": "bill", "response": "cast"}
PLAIN = "subject,item,response\na,x,1\nb,x,0\n"


def test_keys_stay_as_written_and_na_is_no_answer(loader, write):
    loader(write("votes.csv", LONG), **MAPPING)
    dataset = loader.dataset()
    assert sorted(dataset.rows["subject"]) == ["007", "7", "NA"]
    assert sorted(dataset.items["item"]) == ["1.1", "1.10"]
    assert dataset.votes.n_votes == 5


def test_two_spellings_of_one_key_are_refused(loader, write):
    with pytest.raises(SqlirtError, match="differ only in their quotes"):
        loader(write("votes.csv", PLAIN + "O'Neil,x,1\nO\u2019Neil,y,1\n"))


def test_the_mapping_may_come_with_the_fit(loader, write):
    loader(write("votes.csv", LONG))
    assert loader.dataset(**MAPPING, missing="NA").votes.n_votes == 5


def test_a_newer_edition_needs_no_mapping_and_may_respell_its_header(loader, write):
    loader(write("votes.csv", LONG), **MAPPING)
    before = loader.dataset().fingerprint
    loader(write("tonight/Votes.TSV", LONG.replace("who,bill", "Who ,BILL").replace(",", "\t")))
    assert loader.dataset().fingerprint == before
    loader(write("votes.csv", LONG.replace("NA,1.1,yes\n", "")))
    assert loader.dataset().votes.n_votes == 4


def test_wide_with_no_id_column(loader, write):
    loader(write("2018 test.csv", "Q1,Q2,age\n0,1,30\n1,,40\n1,0,50\n"), wide="Q*")
    assert loader.rows("SELECT sum(age) FROM file_2018_test") == [(120,)]
    assert loader.dataset().rows.select("subject", "n_votes").rows() == [
        ("1", 2),
        ("2", 1),
        ("3", 2),
    ]


def test_a_file_of_subjects_beside_the_votes(loader, write):
    people = write("people.csv", "Who,side\n7,Republican\n007,Democrat\n")
    loader(votes := write("votes.csv", LONG), people, **MAPPING, subjects="people", party="side")
    for _ in range(2):
        parties = dict(loader.dataset().rows.select("subject", "party").rows())
        assert parties == {"7": "Republican", "007": "Democrat", "NA": None}
        loader(votes, people)


def test_several_files_make_one_source_and_none_is_dropped_unasked(loader, write):
    first = write("wave1.csv", "subject,item,response\n7,x,1\n")
    second = write("wave2.csv", "Item,Subject,Response\nx,007,0\n")
    loader(first, second, source="waves")
    assert sorted(loader.dataset().rows["subject"]) == ["007", "7"]
    with pytest.raises(SqlirtError, match=r"wave1.csv.* --replace"):
        loader(second, source="waves")
    loader(second, source="waves", replace=True)
    assert loader.rows("SELECT count(*) FROM waves") == [(1,)]


@pytest.fixture
def survey(tmp_path):
    frame = pd.DataFrame({"id": [1, 2, 3], "pid": [1, 2, 3], "q1": [1, 2, 8], "q2": [1, 2, 2]})
    labels = {
        "pid": {1: "Democrat", 2: "Republican", 3: "Independent"},
        "q1": {1: "Support", 2: "Oppose", 8: "Not sure"},
        "q2": {1: "Against", 2: "For"},
    }
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, column_labels={"q1": "A wall?"})
    return path


@pytest.mark.parametrize(
    ("codes", "values"),
    [
        ({"missing": "not sure"}, [1, 0, 0, 1, 1]),
        ({"yes": ["Support", "For"], "no": ["Oppose", "Against"], "missing": 8}, [1, 0, 0, 1, 1]),
        ({"yes": 1, "no": 2, "missing": 8}, [1, 1, 0, 0, 0]),
        ({"levels": {"q1": ["Oppose", "Not sure", "Support"]}}, [2, 0, 0, 1, 1, 1]),
    ],
)
def test_labelled_answers_go_by_code_or_by_label(loader, survey, codes, values):
    loader(survey, subject="id", wide="q*", party="pid", **codes)
    dataset = loader.dataset()
    assert dataset.votes.values.tolist() == values
    assert dataset.rows["party"].to_list() == ["Democrat", "Republican", "Independent"]
    assert loader.settings()[1].positive == {"party": "2"}
    assert loader.rows("SELECT comment FROM duckdb_columns() WHERE column_name = 'q1'") == [
        ("A wall?",)
    ]


def test_a_newer_edition_cannot_swap_codes_under_a_model(loader, survey):
    loader(survey, subject="id", wide="q*")
    frame = pd.DataFrame({"id": [1, 2], "q1": [1, 2]})
    pyreadstat.write_sav(frame, survey, variable_value_labels={"q1": {1: "Oppose", 2: "Support"}})
    with pytest.raises(SqlirtError, match="'Oppose' in the column 'q1' has the code 1 now"):
        loader(survey)


def test_with_several_sources_it_asks_which(loader, write):
    loader(write("a.csv", PLAIN), write("b.csv", PLAIN))
    with pytest.raises(SqlirtError, match=r"'a', 'b'.*--source"):
        loader.settings()
    with pytest.raises(SqlirtError, match="No source is named 'c'"):
        loader.settings("c")
    assert loader.dataset("B").votes.n_votes == 2


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE B AS SELECT 42",
        "CREATE VIEW b AS SELECT 42",
    ],
)
def test_a_table_that_load_did_not_make_stops_the_whole_load(loader, write, statement):
    files = write("a.csv", PLAIN), write("b.csv", PLAIN)
    loader(*files)
    loader.rows(f"DROP TABLE b; {statement}")
    write("a.csv", PLAIN + "c,x,1\n")
    for replace in (False, True):
        with pytest.raises(SqlirtError, match="'b' that load did not make"):
            loader(*files, replace=replace)
    assert loader.rows("SELECT count(*), (FROM b) FROM a") == [(2, 42)]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("absent.csv", {}, "no file at"),
        ("votes.csv", {"subject": "person"}, "no column 'person'.*'who', 'bill'"),
        ("votes.csv", {"wide": "Q*"}, r"no column 'Q\*'"),
        ("votes.csv", {"colour": "red"}, "no setting 'colour'"),
        ("votes.csv", {"source": "a b"}, "letters, digits"),
        ("votes.csv", {"sheet": "data"}, "not a workbook"),
    ],
)
def test_a_refused_load_leaves_no_file(write, tmp_path, name, options, message):
    write("votes.csv", LONG)
    with pytest.raises(SqlirtError, match=message):
        load(Database(tmp_path / "new.duckdb"), [tmp_path / name], **options)
    assert not (tmp_path / "new.duckdb").exists()


def test_on_a_callers_connection_with_its_own_schemas(write):
    connection = duckdb.connect()
    connection.execute("CREATE SCHEMA work; USE work; CREATE TABLE a AS SELECT 42")
    database = Database(connection, "scaling")
    load(database, [write("a.csv", PLAIN)])
    assert source_names(database) == ["a"]
    assert connection.sql("SELECT (FROM a), count(*) FROM main.a").fetchall() == [(42, 2)]


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "#REF!"])
def test_a_formulas_error_is_no_key(loader, write, cell):
    path = write("votes.csv", f"{PLAIN}{cell},y,1\n")
    with pytest.raises(SqlirtError, match=f"'subject' .* has the error {cell}"):
        loader(path)
    [note] = loader(path, subject="item", item="response").notes
    assert f"{cell} in 'subject' was read as an empty cell" in note


def test_full_width_digits_are_digits(loader, write):
    loader(write("votes.csv", "subject,item,response\n\uff11\uff10,x,1\n10,y,0\n2,x,0\n2,y,1\n"))
    assert loader.dataset().rows.select("subject", "n_votes").rows() == [("2", 2), ("10", 2)]


def test_a_column_may_be_named_like_a_pattern(loader, write):
    loader(
        write("votes.csv", "^a.*$,ab,*\nAnn ,NA,yes\nBo,1,no\nCy,0,NA\n"), subject="^a.*$", wide="*"
    )
    assert cells(loader.dataset()) == {("Ann", "*"): 1, ("Bo", "*"): 0}


@pytest.mark.parametrize(
    ("parties", "positive"),
    [
        (["STRONG DEMOCRAT", "Ind, near rep", "NOT STR REPUBLICAN", "Strong Republican"], 3),
        (["D", "D", "I", "R"], 3),
        (["Labour", "Conservative", "Liberal Democrat", "Green"], 1),
        (["Social Democrats", "Sweden Democrats", "Moderates", "Left"], None),
    ],
)
def test_the_right_is_positive_where_labels_tell_it_from_the_left(loader, write, parties, positive):
    rows = "".join(f"{party};1\n" for party in parties)
    loader(write("poll.csv", "side;q\n" + rows), wide="q", party="side")
    assert loader.settings()[1].positive == (positive and {"party": parties[positive]})


def test_user_missing_codes_stay_in_the_table_and_are_missing_by_default(loader, tmp_path):
    frame = pd.DataFrame({"q1": [1, 2, 8, 98], "q2": [2, 1, 1, 2], "age": [30, 999, 40, 50]})
    declared = {"q1": [8, {"lo": 90, "hi": 99}], "age": [999]}
    pyreadstat.write_sav(frame, path := tmp_path / "poll.sav", missing_ranges=declared)
    loader(path, wide="q*", attributes="age")
    assert loader.rows("SELECT list(q1) FROM poll") == [([1, 2, 8, 98],)]
    dataset = loader.dataset(yes=1, no=2)
    assert dropped(dataset) == {"missing code 8": 1, "missing code 98": 1}
    assert dataset.rows["attributes"].struct["age"].to_list() == ["30", None, "40", "50"]
    assert cells(loader.dataset(levels=[1, 8, 2]))["3", "q1"] == 1
