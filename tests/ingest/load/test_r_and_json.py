"""R's files, written by R itself, and JSON Lines."""

import gzip
import json
from datetime import date
from pathlib import Path

import pytest
from support.files import sheet_of, table_of
from support.reading import cells, dropped

from sqlirt import SqlirtError, limits

SAVED = Path(__file__).parent / "saved_by_r"
HOUSE = {
    ("Muñoz", "tax"): 1, ("Lee", "tax"): 1, ("Ray", "tax"): 0, ("Fox", "tax"): 0,
    ("Muñoz", "wall"): 1, ("Lee", "wall"): 0, ("Ray", "wall"): 0,
    ("Muñoz", "farm"): 1, ("Ray", "farm"): 1, ("Fox", "farm"): 0,
}  # fmt: skip


@pytest.mark.parametrize("name", ["house.rda", "house.rds", "old.rda", "worded.rds"])
def test_a_rollcall_object_brings_its_codes_names_and_parties(loader, name):
    loader(SAVED / name)
    dataset = loader.dataset()
    assert cells(dataset) == HOUSE
    assert dataset.rows.select("name", "party").row(0) == ("Fox", "R")
    assert dataset.items.select("item", "attributes").row(0) == ("farm", {"day": "2020-01-04"})
    assert sum(dropped(dataset).values()) == 2
    assert loader.settings()[1].positive == {"party": "R"}


def test_an_early_rollcall_object_has_the_codes_of_pscl(loader):
    loader(SAVED / "court.rds")
    assert cells(loader.dataset()) == {
        ("A", "V1"): 1, ("B", "V1"): 0, ("A", "V2"): 0, ("B", "V2"): 1, ("C", "V2"): 1
    }  # fmt: skip


def test_data_frames_and_matrices():
    with pytest.raises(SqlirtError, match=r"'poll', 'votes'.*--sheet"):
        table_of(SAVED / "both.RData")
    assert table_of(SAVED / "both.RData", sheet="poll") == {
        "row_name": ["a", "b"], "q": [True, None], "n": [None, 2], "w": [0.5, None],
        "text": [None, "x"], "wave": ["post", None], "day": [date(2020, 1, 2), None], "pid": [1, 2],
    }  # fmt: skip
    labels = sheet_of(SAVED / "both.RData", sheet="poll").value_labels
    assert (list(labels["wave"]), labels["pid"]) == (["pre", "post"], {"1": "Left", "2": "Right"})
    assert table_of(SAVED / "both.RData", sheet="votes")["farm"] == [2, None, 2, 5]


def test_spare_end_marks_are_ignored_as_in_r():
    whole = gzip.decompress((SAVED / "both.RData").read_bytes())
    assert table_of(whole + b"\0\0\0\xfe" * 5, sheet="poll") == table_of(whole, sheet="poll")


@pytest.mark.parametrize("name", ["house.rds", "both.RData"])
def test_other_and_damaged_r_files_are_refused(name):
    with pytest.raises(SqlirtError, match="no data frame"):
        table_of(SAVED / "vector.rds")
    whole = gzip.decompress((SAVED / name).read_bytes())
    with pytest.raises(SqlirtError, match="Download"):
        table_of(whole[: len(whole) // 2])


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_records_are_rows_whatever_keys_each_has():
    records = [{"id": "007", "vote": 1, "about": {"age": 30}}, {"vote": "absent", "id": "7"}]
    expected = {"id": ["007", "7"], "vote": ["1", "absent"], "age": [30, None]}
    assert table_of(lines(*records)) == table_of(json.dumps(records, indent=1)) == expected


@pytest.mark.parametrize("most_columns", [20, 2])
def test_responses_by_item_need_no_mapping(loader, write, monkeypatch, most_columns):
    monkeypatch.setattr(limits, "MAX_FILE_COLUMNS", most_columns)
    given = {"a": {"x, y": 1, "z": 0}, "b": {"z": 1, "x, y": 0}, "c": {"z": 1}}
    loader(write("f", lines(*({"subject_id": s, "responses": r} for s, r in given.items()))))
    assert cells(loader.dataset()) == {(s, j): y for s, r in given.items() for j, y in r.items()}


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"a": 1, "b": 2}\n{"a": 1,', "as JSON Lines"), ('{"bill": {"id": 1}}', "one JSON document")],
)
def test_other_json_is_refused(content, message):
    with pytest.raises(SqlirtError, match=message):
        table_of(content)
