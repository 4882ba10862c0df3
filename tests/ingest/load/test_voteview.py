import pandas as pd
import polars as pl
import pyreadstat
import pytest

from sqlirt import Model, SqlirtError

VOTES = "congress,chamber,rollnumber,icpsr,cast_code,prob\n"
MEMBERS = "congress,chamber,icpsr,state_abbrev,party_code,bioname,bioguide_id,nominate_dim1\n"
PARTIES = "congress,chamber,party_code,party_name,n_members\n"


def votes(congress, chamber, records):
    return "".join(
        f"{congress},{chamber},{number},{icpsr},{code},N/A\n"
        for icpsr, codes in records.items()
        for number, code in enumerate(codes, 1)
    )


SENATE = votes(24, "Senate", {1: "116", 2: "161", "3.0": "661", 4: "616", 99875: "119"})
HOUSE = votes(24, "House", {5: "16", 6: "61", 99875: "11"})
PEOPLE = (
    "24,Senate,1,KY,1275,CLAY,C1,0.5\n24,Senate,2,MA,1275.0,WEBSTER,W1,0.6\n"
    "24,Senate,3,MO,555,BENTON,B1,-0.6\n24,Senate,4,NY,555,WRIGHT,W2,-0.5\n"
    "24,President,99875,USA,555,JACKSON,,\n"
)


@pytest.fixture
def whigs(loader, write):
    loader(
        write("a", VOTES + SENATE),
        write("b", MEMBERS + PEOPLE),
        write("c", PARTIES + "24,Senate,555,Jackson,2\n24,Senate,1275,Anti-Jackson,2\n"),
    )
    return loader


def test_names_and_party_labels_come_along_and_the_president_stays_out(whigs):
    assert whigs.dataset().rows.select("subject", "name", "party").rows() == [
        ("1", "CLAY", "Anti-Jackson"),
        ("2", "WEBSTER", "Anti-Jackson"),
        ("3", "BENTON", "Jackson"),
        ("4", "WRIGHT", "Jackson"),
    ]
    assert whigs.rows("SELECT count(*) FROM voteview_votes WHERE icpsr = 99875") == [(3,)]
    assert "JACKSON" in whigs.dataset("voteview_with_presidents").rows["name"]


def test_the_president_stays_out_with_no_members_file(loader, write):
    loader(write("a", VOTES + SENATE))
    assert loader.dataset().rows["subject"].to_list() == ["1", "2", "3", "4"]


def test_the_sign_suits_the_slice(whigs):
    assert whigs.settings()[1].positive == {"party": "1275"}
    assert whigs.settings(where="party_code = 555")[1].positive == {"subject": "4"}
    own = Model(positive={"subject": 3})
    assert whigs.settings(model=own)[1] == own


def test_two_chambers_are_fitted_apart(whigs, write):
    whigs(write("d", VOTES + HOUSE))
    assert whigs.settings()[2] == "chamber"
    assert whigs.settings(where="chamber = 'House'")[2] is None


def test_a_newer_edition_replaces_its_own_congress_and_chamber(whigs, write):
    whigs(write("d", VOTES + HOUSE + votes(25, "Senate", {1: "1", 3: "6"})))
    [done] = whigs(write("renamed", VOTES + votes(24, "Senate", {1: "61", 3: "16"}))).tables
    assert (done.rows_loaded, done.rows_replaced, done.rows_now) == (4, 15, 12)
    assert whigs.rows(
        "SELECT congress, chamber, count(*), sum(cast_code) FROM voteview_votes "
        "GROUP BY ALL ORDER BY ALL"
    ) == [(24, "House", 6, 16), (24, "Senate", 4, 14), (25, "Senate", 2, 7)]
    assert whigs.dataset(where="chamber = 'Senate' AND congress = 24").rows["party"].to_list() == [
        "Anti-Jackson",
        "Jackson",
    ]


def test_an_edition_may_add_a_column(whigs, write):
    whigs(write("d", VOTES.replace("prob", "note") + HOUSE.replace("N/A", "late")))
    assert whigs.rows("SELECT count(*), count(note) FROM voteview_votes") == [(21, 6)]


def test_overlapping_files_in_one_load_count_once(loader, write):
    loader(write("one", VOTES + SENATE), write("all", VOTES + SENATE + HOUSE))
    assert loader.rows("SELECT count(*) FROM voteview_votes") == [(21,)]


def test_tables_and_columns_are_documented(whigs):
    [(table, column)] = whigs.rows(
        "SELECT t.comment, c.comment FROM duckdb_tables() t JOIN duckdb_columns() c "
        "USING (table_name) WHERE table_name = 'voteview_votes' AND column_name = 'cast_code'"
    )
    assert "one row for each member and roll call" in table
    assert column.startswith("1-3 yea")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("24,Senate,1,7,yes,", "row 16 .* 'yes' in the column 'cast_code'"),
        ("24,Senate,1.5,7,1,", "row 16 .* '1.5' in the column 'rollnumber'"),
        ("24,Senate,1,,1,", "row 16 .* no icpsr"),
    ],
)
def test_a_bad_value_is_named(loader, write, line, message):
    with pytest.raises(SqlirtError, match=message):
        loader(write("a", VOTES + SENATE + line))


def test_an_ord_file_leaves_fuller_names_in_place(whigs, write):
    whigs(
        write(
            "d", " 24    151 0KENTUCK127501CL         16\n 24    334 0MISSOUR 55501BE         61\n"
        )
    )
    assert whigs.dataset().rows.select("name", "n_votes").rows() == [("CLAY", 2), ("BENTON", 2)]


def test_a_cut_ord_file_is_refused(loader, write):
    with pytest.raises(SqlirtError, match=r"Line 2 .* 1 votes"):
        loader(
            write(
                "d", " 24    151 0KENTUCK127501CL         16\n 24    334 0MISSOUR 55501BE         6"
            )
        )


def test_house_112_from_its_ord_file(loader, public):
    path = public / "data/voteview/hou112kh.ord"
    loader(path)
    lines = path.read_text().splitlines()
    yeas = sum(line[36:].count(code) for line in lines for code in "123")
    assert loader.rows(
        "SELECT chamber, count(DISTINCT icpsr), max(rollnumber), count(*) FILTER (cast_code <= 3) "
        "FROM voteview_votes GROUP BY ALL"
    ) == [("House", 446, len(lines[0]) - 36, yeas)]
    rows = loader.dataset().rows
    assert rows.height == 445
    assert "OBAMA" not in rows["name"]
    assert rows.filter(name="PELOSI")["party"].item() == "Democrat"


def test_a_party_switcher_has_a_score_for_each_party(loader, public):
    loader(*(public / "data/voteview").glob("S118_*"))
    rows = loader.dataset().rows.filter(pl.col("name").str.starts_with("MANCHIN"))
    assert sorted(rows["party"]) == ["Democrat", "Independent"]
    assert rows["attributes"].struct.field("bioguide_id").n_unique() == 1


def test_the_older_stata_layout_is_voteview(loader, tmp_path):
    about = {"cong": 112, "id": [99911, 7, 8], "state": [99, 41, 41], "dist": 0, "lstate": "X"}
    about |= {"party": [100, 200, 100], "eh1": None, "name": ["OBAMA", "ANN ", "BO"]}
    frame = pd.DataFrame(about | {"V1": [1, 6, 1], "V2": [9, 1, 6], "V10": [9, 0, 1]})
    pyreadstat.write_dta(frame, path := tmp_path / "sen112kh.dta")
    loader(path)
    assert loader.dataset().rows.select("name", "party", "n_votes").rows() == [
        ("ANN", "Republican", 2),
        ("BO", "Democrat", 3),
    ]
    assert loader.dataset().items["item"].to_list() == [f"112/Senate/{n}" for n in (1, 2, 10)]
    assert loader.settings()[1].positive == {"party": "200"}


@pytest.mark.parametrize(
    ("names", "rollcalls"),
    [
        (["congress", "idno", "state", "statenm", "party", "name"], ["var7", "var8"]),
        (["cong", "id", "state", "lstate", "party", "name"], ["V1", "V2"]),
    ],
)
@pytest.mark.parametrize(("n_members", "chamber"), [(4, "Senate"), (400, "House")])
def test_stata_matrices_with_other_names_and_no_district(
    loader, tmp_path, names, rollcalls, n_members, chamber
):
    rows = [(106, k + 1, 41, "X", 100, "A", 1 + k % 2 * 5, 6 - k % 2 * 5) for k in range(n_members)]
    pyreadstat.write_dta(pd.DataFrame(rows, columns=names + rollcalls), path := tmp_path / "kh.dta")
    loader(path)
    assert loader.rows(
        "SELECT congress, chamber, rollnumber, cast_code FROM voteview_votes WHERE icpsr = 2 "
        "ORDER BY rollnumber"
    ) == [(106, chamber, 1, 6), (106, chamber, 2, 1)]


def test_a_recoded_file_loads_with_the_mapping_that_its_refusal_asks_for(loader, write):
    lines = "".join(f"114,Senate,1,{k},{word}\n" for k, word in enumerate(["Yes", "No"]))
    path = write("mine.csv", "congress,chamber,rollnumber,icpsr,cast_code\n" + lines)
    with pytest.raises(SqlirtError, match=r"'Yes'.*give its --subject, --item, --response"):
        loader(path)
    loader(path, subject="icpsr", item="rollnumber", response="cast_code")
    assert loader.dataset().votes.values.tolist() == [1, 0]


def test_by_person_a_switcher_has_one_career_and_the_later_party(loader, write):
    records = {9: "1100", 2: "0011", 3: "6666"}
    people = "24,Senate,9,KY,100,CLAY,C1,\n24,Senate,2,KY,200,CLAY,C1,\n24,Senate,3,MO,100,BO,B1,\n"
    loader(write("a", VOTES + votes(24, "Senate", records)), write("b", MEMBERS + people))
    rows = loader.dataset(subject="bioguide_id").rows.select("subject", "party", "n_votes").rows()
    assert rows == [("B1", "Democrat", 4), ("C1", "Republican", 4)]
