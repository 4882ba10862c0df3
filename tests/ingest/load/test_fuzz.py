"""Any bytes give a table or a SqlirtError."""

import csv
import io
from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import sheet_of, table_of

from sqlirt import SqlirtError
from sqlirt.ingest.formats import FORMATS, voteview

EXAMPLES = settings().max_examples  # `make fuzz` raises it
ORD = (
    "1129991199 0USA     100  OBAMA      9916\n"
    "1122030041 1ALABAMA 20001BONNER     1160\n"
    "112 136641 2ALABAMA 10001ROBY       6119\n"
)
PUBLISHED = [
    "congress,chamber,rollnumber,icpsr,cast_code\n118,Senate,1,14226,1\n118,Senate,1,14435.0,6\n",
    "congress,chamber,rollnumber,date,yea_count,nay_count\n118,Senate,1,2023-01-23,60,35\n",
    "caseId,voteId,term,justiceName,direction,majority\n2022-001,2022-001-01,2022,CThomas,1,2\n",
    "roll_call_id,people_id,vote\n1,2,1\n1,3,2\n",
    "participant,group-id,n-votes,n-agree,n-disagree,0,1\n0,1,2,1,1,1,-1\n1,,1,0,0,0,\n",
]
TOKENS = [*',;\t|"\n\r \0.-+e0179*^$é\u2212\u0663', "NA", "Total", "sep=", "```", "9" * 20]
scraps = st.lists(st.sampled_from(TOKENS), max_size=6).map("".join)


@st.composite
def damaged(draw, samples):
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(scraps) + text[start + draw(st.integers(0, 4)) :]
    return text


@settings(max_examples=6 * EXAMPLES)
@given(st.binary(max_size=80) | st.lists(scraps, max_size=8).map("".join))
def test_any_bytes(content):
    with suppress(SqlirtError):
        assert all(table_of(content).values())


@settings(max_examples=6 * EXAMPLES)
@given(damaged(PUBLISHED))
def test_damaged_published_files(text):
    with suppress(SqlirtError):
        sheet = sheet_of(text)
        for kind in FORMATS:
            for piece in kind.recognise(sheet):
                assert piece.layout.table_of([piece.rows]).rows.height == piece.rows.height


@settings(max_examples=12 * EXAMPLES)
@given(damaged([ORD]) | st.text())
def test_damaged_ord_files(text):
    with suppress(SqlirtError):
        for votes in voteview.FORMAT.recognise(sheet_of(text))[::2]:
            assert votes.rows["cast_code"].is_between(1, 9).all()


@given(st.integers(0, 2**32))
def test_ord_gives_back_its_matrix(seed):
    codes = np.random.default_rng(seed).integers(0, 10, (4, 7))
    lines = [
        f"  9{i + 1:5d}41 0ALABAMA500001{'A B':11}{''.join(map(str, row))}"
        for i, row in enumerate(codes)
    ]
    votes, members = (p.rows for p in voteview.FORMAT.recognise(sheet_of("\r\n".join(lines))))
    read = np.zeros_like(codes)
    read[votes["icpsr"] - 1, votes["rollnumber"] - 1] = votes["cast_code"]
    assert (read == codes).all()
    assert members.row(0) == (9, 1, 41, 0, 5000, "A B", "Senate", True)


cells = st.text('ab,;\t|"\n é', max_size=5).map(lambda text: f"x{text}y")


@settings(max_examples=4 * EXAMPLES)
@given(
    st.lists(st.lists(cells, min_size=3, max_size=3), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(rows, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([["a", "b", "c"], *rows])
    assert sheet_of(text.getvalue()).frame.rows() == list(map(tuple, rows))
