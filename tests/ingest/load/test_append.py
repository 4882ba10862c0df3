"""A new wave's file, appended to a loaded table."""

import pandas as pd
import pyreadstat
import pytest
from support.reading import cells

from sqlirt import SqlirtError

FIRST = "id,wave,age,income,q1,q2\n1,1,30,,0,1\n2,1,40,,1,0\n"
SECOND = "ID,wave,age,income,q2,q3\n007,2,,5,1,0\n4,2,,6,0,1\n"


@pytest.fixture
def poll(loader, write):
    loader(write("first.csv", FIRST), subject="id", term="wave", wide="q*", positive={"subject": 1})
    return loader


def test_a_wave_keeps_the_mapping_and_may_change_its_questions(poll, write):
    [done] = poll(write("second.csv", SECOND), append=True).tables
    assert (done.table, done.rows_loaded, done.rows_replaced, done.rows_now) == ("first", 2, 0, 4)
    assert cells(poll.dataset()) == {
        ("1", "q1"): 0, ("1", "q2"): 1, ("2", "q1"): 1, ("2", "q2"): 0,
        ("007", "q2"): 1, ("007", "q3"): 0, ("4", "q2"): 0, ("4", "q3"): 1,
    }  # fmt: skip
    assert poll.settings()[1].positive == {"subject": "1"}
    assert poll.rows("SELECT sum(age), sum(income) FROM first") == [(70, 11)]


def test_a_file_is_appended_once(poll, write):
    poll(second := write("second.csv", SECOND), append=True)
    assert "nothing was added" in poll(second, append=True).notes[0]
    with pytest.raises(SqlirtError, match=r"2 of the 3 new rows.*newer edition"):
        poll(write("second.csv", SECOND + "5,2,,6,0,1\n"), append=True)
    assert poll.rows("SELECT count(*) FROM first") == [(4,)]
    poll(write("second.csv", SECOND.replace(",2,", ",3,")), append=True)
    assert poll.rows("SELECT count(*) FROM first") == [(6,)]


def test_rows_without_an_id_keep_their_numbers(loader, write):
    loader(write("a.csv", "q1,q2\n0,1\n1,0\n"), wide="q*", append=True)
    loader(write("b.csv", "q1,q2,q3\n1,0,1\n1,0,0\n"), append=True)
    assert [cells(loader.dataset())[row, "q1"] for row in "1234"] == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("id,q1\n3,1\n", {}, "no column 'wave'"),
        ("id,wave,x1\n3,2,1\n", {}, r"no column 'q\*'"),
        (SECOND, {"replace": True}, "Leave one of them out"),
        ("timestamp,comment-id,voter-id,vote\n1,0,0,1\n", {}, "format polis"),
    ],
)
def test_a_wave_that_does_not_belong_is_refused(poll, write, content, options, message):
    with pytest.raises(SqlirtError, match=message):
        poll(write("second.csv", content), append=True, **options)
    assert poll.rows("SELECT count(*) FROM first") == [(2,)]


def test_labels_add_up_and_keep_their_codes(loader, tmp_path):
    def wave(name, labels, **columns):
        frame = pd.DataFrame({"pid": list(labels), **columns})
        pyreadstat.write_sav(
            frame,
            path := tmp_path / name,
            variable_value_labels={"pid": labels},
            column_labels=dict.fromkeys(columns, name),
        )
        return path

    loader(wave("a", {1: "Left", 2: "Right"}, q1=[0, 1]), wide="q*", party="pid")
    loader(wave("b", {1: "Left", 3: "Green"}, q1=[0, 1], q2=[1, 0]), append=True)
    assert loader.dataset().rows["party"].to_list() == ["Left", "Right", "Left", "Green"]
    with pytest.raises(SqlirtError, match="Code 2 of 'pid' is 'Centre'"):
        loader(wave("c", {2: "Centre"}, q1=[1]), append=True)
