"""Parquet, Excel, Stata and SPSS, packed or not, and the limits on them."""

import bz2
import gzip
import io
import lzma
import zipfile

import openpyxl
import pandas as pd
import pyreadstat
import pytest
from support.files import sheet_of, table_of

from sqlirt import SqlirtError, limits

TABLE = {"id": ["007", "7", "x"], "pid": [2, 1, 10], "q1": [1, None, 2], "w": [0.5, 1.25, 2.0]}
LABELS = {"pid": {10: "Other", 2: "Republican", 1: "Democrat"}}


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


ROWS = [list(TABLE), *zip(*TABLE.values(), strict=True)]
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "excel": lambda frame, path: path.write_bytes(workbook(data=[["A title"], [], *ROWS])),
    "stata": lambda frame, path: pyreadstat.write_dta(frame, path, variable_value_labels=LABELS),
    "old stata": lambda frame, path: pyreadstat.write_dta(frame, path, version=10),
    "spss": lambda frame, path: pyreadstat.write_sav(frame, path, variable_value_labels=LABELS),
    "zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
}


def saved(kind, folder):
    WRITERS[kind](pd.DataFrame(TABLE), path := folder / "no_ending")
    return path


def zipped(content, name="inner"):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
        archive.writestr("__MACOSX/._inner", b"\0\5")
    return stream.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zipped])
@pytest.mark.parametrize("kind", WRITERS)
def test_every_kind_gives_the_same_table(kind, pack, tmp_path):
    path = saved(kind, tmp_path)
    path.write_bytes(pack(path.read_bytes()))
    assert table_of(path, keys=["id"]) == TABLE


@pytest.mark.parametrize("kind", ["stata", "spss"])
def test_value_labels_stand_in_the_order_of_their_codes(kind, tmp_path):
    labels = sheet_of(saved(kind, tmp_path)).value_labels["pid"]
    assert list(labels.items()) == [("1", "Democrat"), ("2", "Republican"), ("10", "Other")]


def test_a_factor_in_parquet_keeps_its_order(tmp_path):
    views = pd.Categorical(["right", "left"], ["left", "centre", "right"], ordered=True)
    pd.DataFrame({"view": views, "q": [1, 0]}).to_parquet(tmp_path / "f")
    assert list(sheet_of(tmp_path / "f").value_labels["view"]) == ["left", "centre", "right"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zipped])
@pytest.mark.parametrize("kind", ["parquet", "excel", "stata", "spss"])
def test_half_a_download_is_refused(kind, pack, tmp_path):
    path = saved(kind, tmp_path)
    whole = pack(path.read_bytes())
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(SqlirtError, match="Download"):
        table_of(path)


def test_the_sheet_is_the_one_with_the_named_columns_or_is_asked_for():
    book = workbook(codebook=[["name", "meaning"], ["q1", "wall"]], data=ROWS, empty=[])
    assert table_of(book, wanted=["id"]) == table_of(book, sheet="data") == TABLE
    with pytest.raises(SqlirtError, match=r"'codebook', 'data'.*--sheet"):
        table_of(book)
    with pytest.raises(SqlirtError, match="no sheet 'other'"):
        table_of(book, sheet="other")


def test_a_workbooks_cells_arrive_unchanged():
    rows = [["id", 2018], ["NA", 0.641232747037278], [123456789012345, 1e-12]]
    assert table_of(workbook(data=rows), keys=["id"]) == {
        "id": ["NA", "123456789012345"],
        "2018": [0.641232747037278, 1e-12],
    }


def test_a_stray_cell_in_the_far_corner_is_refused():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(stream := io.BytesIO())
    with pytest.raises(SqlirtError, match="cell XFD1048576"):
        table_of(stream.getvalue())


def test_an_empty_coloured_cell_in_the_far_corner_is_nothing():
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=ROWS)))
    book.active["XFD1048576"].fill = openpyxl.styles.PatternFill("solid", "FFFF00")
    book.save(stream := io.BytesIO())
    assert table_of(stream.getvalue(), keys=["id"]) == TABLE


def test_a_merged_cell_is_in_each_of_its_rows():
    rows = [[], [None, "A title"], [None, "who", "bill", "vote"]]
    rows += [
        [None, "Ann", 1, "yes"],
        [None, None, 2, "no"],
        [None, None, 3, None],
        [None, None, 1, "no"],
    ]
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=rows)))
    for cells in ("B2:D2", "B4:B6", "D5:D6"):
        book.active.merge_cells(cells)
    book.save(stream := io.BytesIO())
    table = table_of(stream.getvalue())
    assert (table["who"], table["vote"]) == (["Ann"] * 3 + [None], ["yes", "no", "no", "no"])


def test_an_old_stata_file_in_a_named_encoding(tmp_path):
    frame = pd.DataFrame({"name": ["xxxxxx", "y"], "q": [1, 0]})
    pyreadstat.write_dta(frame, path := tmp_path / "old.dta", version=13)
    content = path.read_bytes().replace(b"xxxxxx", "Иванов".encode("cp1251"))
    assert table_of(content, encoding="cp1251")["name"] == ["Иванов", "y"]


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_other_compressions(pack, write):
    whole = pack(b"a,b\n1,2\n")
    assert table_of(write("f", whole)) == {"a": [1], "b": [2]}
    with pytest.raises(SqlirtError, match="Download"):
        table_of(write("f", whole[:-9]))


def test_more_than_a_thousand_columns():
    names = [f"q{number}" for number in range(1001)]
    assert table_of(",".join(names) + "\n" + ",".join("1" * 1001)) == {name: [1] for name in names}


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zipped])
def test_limit_on_unpacked_size(pack, write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(SqlirtError, match="limit of 10,000 bytes"):
        table_of(write("big", pack(b"a,b\n" + b"1,0\n" * 5000)))


@pytest.mark.parametrize("kind", WRITERS)
def test_limit_on_columns(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_COLUMNS", 3)
    with pytest.raises(SqlirtError, match="4 columns, and the limit is 3"):
        table_of(saved(kind, tmp_path))
