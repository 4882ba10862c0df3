"""Layouts other than one header over a row for each subject: refused, then read with an option."""

import pytest
from support.files import sheet_of, table_of

from sqlirt import SqlirtError

ANSWERS = [("yes", "no"), ("no", "no"), ("yes", "yes"), ("no", "yes"), ("yes", "no"), ("no", "no")]
IDS = list(range(11, 17))
FIRST, SECOND = map(list, zip(*ANSWERS, strict=True))
BODY = "".join(f"{n},{a},{b}\n" for n, (a, b) in zip(IDS, ANSWERS, strict=True))
ACROSS = [",".join(map(str, row)) for row in (IDS, FIRST, SECOND)]


@pytest.mark.parametrize(
    ("content", "option", "value", "names"),
    [
        (BODY, "header_rows", 0, ["column_1", "column_2", "column_3"]),
        ("V1,Q1,Q2\nId,Parks?,Buses?\n" + BODY, "header_rows", 2, ["V1", "Q1", "Q2"]),
        ("Id,Rate,\n,Parks,Buses\n" + BODY, "header_rows", 2, ["Id", "Rate Parks", "Rate Buses"]),
        ("Id,Q1,Q1\n,a,b\n" + BODY, "header_rows", 2, ["Id", "Q1 a", "Q1 b"]),
        ("id q1  q2\n" + BODY.replace(",", "  "), "separator", "space", ["id", "q1", "q2"]),
        ('"q1" "q2"\n' + BODY.replace(",", " "), "separator", " ", ["column_1", "q1", "q2"]),
    ],
)
def test_the_refusal_names_the_option_that_reads_it(content, option, value, names):
    with pytest.raises(SqlirtError, match="--" + option.replace("_", "-")):
        table_of(content)
    assert table_of(content, **{option: value}) == dict(
        zip(names, (IDS, FIRST, SECOND), strict=True)
    )


def test_the_other_header_rows_become_comments():
    sheet = sheet_of("V1,Q1,Q2\nId,Parks?,Buses?\n" + BODY, header_rows=2)
    assert sheet.column_comments == {"V1": "Id", "Q1": "Parks?", "Q2": "Buses?"}


def test_subjects_in_columns_under_their_labels():
    names = ",".join("ABCDEF")
    votes = [f"2020-01-02,{n},{ACROSS[1 + n % 2]}" for n in range(6)]
    content = "\n".join([f",id,{ACROSS[0]}", f",name,{names}", *votes])
    with pytest.raises(SqlirtError, match="--subjects-in-columns"):
        table_of(content)
    assert table_of(content, subjects_in_columns=True) == {"id": IDS, "name": list("ABCDEF")} | {
        str(n): [FIRST, SECOND][n % 2] for n in range(6)
    }


@pytest.mark.parametrize(
    ("numbers", "names"),
    [("10 + i AS bill,", ["bill", "10", "11", "12"]), ("", [f"column_{k}" for k in range(1, 5)])],
)
def test_subjects_in_the_columns_of_a_typed_file(loader, tmp_path, numbers, names):
    votes = "(i % 2)::double AS Ann, nullif(1, i) AS Bo, 0 AS Cy"
    loader.rows(f"COPY (SELECT {numbers} {votes} FROM range(3) t(i)) TO '{tmp_path}/f.parquet'")
    cells = [["Ann", "Bo", "Cy"], [0, 1, 0], [1, None, 0], [0, 1, 0]]
    expected = dict(zip(names, cells, strict=True))
    assert table_of(tmp_path / "f.parquet", subjects_in_columns=True) == expected


def test_an_item_that_is_named_twice_does_not_make_the_names_a_subject():
    with pytest.raises(SqlirtError, match="repeats 'HB1'"):
        table_of("bill,Ann,Bo\nHB1,1,0\nHB1,1,0\nHB2,1,1\n", subjects_in_columns=True)


def test_a_fit_with_no_mapping_names_each_layout(loader, write):
    loader(write("a.csv", "subject_id,a,b\n" + BODY))
    with pytest.raises(SqlirtError, match=r"item and response.*wide.*subjects_in_columns"):
        loader.dataset()
    with pytest.raises(SqlirtError, match=r"'subject_id'.*no item goes in name"):
        loader.dataset(wide="*")


def test_fixed_width_fields_are_refused():
    with pytest.raises(SqlirtError, match=r"one column.*fixed-width"):
        table_of("Ann       1661\nBo        6116\nCy        1166\n")


@pytest.mark.parametrize(
    "content",
    [
        "1,2,3\n" + "1,2,3\n3,1,2\n2,2,1\n" * 2,
        "id,a,b\n1,absent,absent\n" + BODY,
        "id,a,b\n1,NA,N/A\n" + BODY,
    ],
)
def test_an_unusual_first_row_is_no_cause_for_doubt(content):
    assert len(table_of(content)) == 3


def test_a_doubt_is_overruled():
    content = "id,a,b\nx,maybe,perhaps\n" + BODY
    with pytest.raises(SqlirtError, match="--header-rows 1"):
        table_of(content)
    assert table_of(content, header_rows=1)["a"] == ["maybe", *FIRST]


def test_files_joined_with_their_headers():
    sheet = sheet_of(("id,a,b\n" + BODY) * 2)
    assert (sheet.frame.height, "repeat the header" in sheet.notes[0]) == (12, True)


@pytest.mark.parametrize("option", [{"header_rows": 0}, {"encoding": "cp1251"}, {"separator": ";"}])
def test_an_option_that_no_file_takes_is_refused(loader, tmp_path, option):
    loader.rows(f"COPY (SELECT 1 AS a, 2 AS b) TO '{tmp_path}/f' (FORMAT parquet)")
    with pytest.raises(SqlirtError, match=f"Leave out {next(iter(option))}"):
        loader(tmp_path / "f", **option)
