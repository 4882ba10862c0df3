"""A file as people save it gives the clean file's table, or a message that names the cause."""

import unicodedata
from datetime import date

import pytest
from support.files import sheet_of, table_of

from sqlirt import SqlirtError

CLEAN = 'id,name,weight,q1\n007,"Luján, Ben",1.5,1\n7,O\'Neil,0.25,-1\nNA,Peña,2,\n'
TABLE = {
    "id": ["007", "7", "NA"],
    "name": ["Luján, Ben", "O'Neil", "Peña"],
    "weight": [1.5, 0.25, 2.0],
    "q1": [1, -1, None],
}


def separated_by(separator):
    return CLEAN.replace(",", separator).replace(f"Luján{separator}", "Luján,")


SAME = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": separated_by("\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "no-break space": CLEAN.replace(" ", "\xa0"),
    "semicolons": separated_by(";"),
    "decimal comma": separated_by(";").replace(".", ","),
    "tabs": separated_by("\t"),
    "bars": separated_by("|"),
    "spaces after separators": separated_by(", "),
    "excel's hint": "sep=;\n" + separated_by(";"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "title": "Votes, 2024\n\n" + CLEAN,
    "padded title": "Votes,,,\nExported,today,,\n,,,\n" + CLEAN,
    "group names": "Who,Who,Answers,Answers\n" + CLEAN,
    "qualtrics": CLEAN.replace(
        "q1\n", "q1\nId,Name,Weight,A wall?\n" + ",".join(['"{""ImportId"":""QID1""}"'] * 4) + "\n"
    ),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,,3.75,0\n",
    "whole numbers with a point": CLEAN.replace(",1\n", ",1.0\n"),
    "exponents": CLEAN.replace("1.5,1", "1.5e+00,1e0"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "late marker": CLEAN.replace("2,\n", "2,N/A\n"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_same_table(content):
    assert table_of(content, keys=["id"], numbers=["weight"]) == TABLE


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n1,Smith, Jo,3\n4,5,6\n", r"Row 3 .* 4 field.*Smith, Jo"),
        ("Title\n\na,b,c\n1,2,3\n4,5,6\n7,8", r"Row 6 .* 2 field"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "Line 3 .* quote"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "Line 2 .* quote"),
        ("a,A,b\n1,2,3\n", "repeats 'A', 'a'"),
        ("0,1,1,0\n1,1,0,0\n", "name of its own"),
        (b"\x81\x8d\x00\xff" * 50, "name its encoding"),
    ],
)
def test_broken_file_is_refused_with_the_cause(content, message):
    with pytest.raises(SqlirtError, match=message):
        table_of(content)


def test_line_breaks_and_quotes_inside_a_value_are_kept():
    assert table_of('a,b\n1,"one\n""two"", three"\n2,5" disk\n')["b"] == [
        'one\n"two", three',
        '5" disk',
    ]


def test_unnamed_first_column_of_r_and_pandas():
    assert table_of('"","q1","q2"\n"1",1,NA\n"2",0,1\n') == {
        "column_1": [1, 2],
        "q1": [1, 0],
        "q2": [None, 1],
    }


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["-0.0", "0.0", "0.5"], [0, 0, 0.5]),
        (["01", "2"], ["01", "2"]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["1,234", "5"], ["1,234", "5"]),
        (["1,2", "2,10"], ["1,2", "2,10"]),
        (["1/2/2024", "1/31/2024"], ["1/2/2024", "1/31/2024"]),
        (["2024-01-31", "NA"], [date(2024, 1, 31), None]),
    ],
)
def test_no_cast_changes_or_guesses_a_value(values, expected):
    assert table_of("x;y\n" + "".join(f"{value};0\n" for value in values))["x"] == expected


@pytest.mark.parametrize(
    ("role", "values", "expected"),
    [
        ("numbers", ["1,2", "2,10"], [1.2, 2.1]),
        ("numbers", ["1,234", "5"], ["1,234", "5"]),
        ("dates", ["1/2/2024", "1/31/2024"], [date(2024, 1, 2), date(2024, 1, 31)]),
        ("dates", ["1.2.2024", "31.1.2024"], [date(2024, 2, 1), date(2024, 1, 31)]),
        ("dates", ["1/2/2024", "3/4/2024"], ["1/2/2024", "3/4/2024"]),
        ("dates", ["1/13/2024 9:00", "1/13/2024 9:30"], ["1/13/2024 9:00", "1/13/2024 9:30"]),
    ],
)
def test_a_role_converts_what_has_one_reading(role, values, expected):
    content = "x;y\n" + "".join(f"{value};0\n" for value in values)
    assert table_of(content, **{role: ["x"]})["x"] == expected


@pytest.mark.parametrize(
    "name",
    ["Müller", "Côte d\u2019Ivoire", "Наве", "側臨表", "👩", "👩 \x1b[31m", "x\u22121"],
)
def test_utf8_is_read_as_utf8(name):
    assert table_of(f"a,b\n1,{name}\n")["b"] == [name]


def test_named_encoding():
    content = "a,b\n1,側臨表\n".encode("cp932")
    assert table_of(content, encoding="cp932")["b"] == ["側臨表"]
    for wrong in ("utf-8", "no-such-encoding"):
        with pytest.raises(SqlirtError, match=f"cannot be read as {wrong}"):
            table_of(content, encoding=wrong)


@pytest.mark.parametrize("text", ["a,b\n1,Peña\n2,José", '{"a": "Peña"}\n{"a": "José'])
def test_a_file_that_ends_in_mid_letter_is_refused(text):
    with pytest.raises(SqlirtError, match="cannot be read as utf-8"):
        table_of(text.encode()[:-1])


def test_a_code_page_is_reported_with_what_it_gave():
    [note] = sheet_of(("a,b\n" + "1,Lee\n" * 50_000 + "2,Peña\n").encode("cp1252")).notes
    assert "Windows-1252" in note and "2,Peña" in note and "--encoding" in note
    assert not sheet_of(CLEAN.encode("cp1252"), encoding="Windows-1252").notes


def test_a_dropped_total_is_reported():
    assert sheet_of(SAME["total"]).notes == ("sample: the last row, 'Total', was left out.",)
