"""The recipes of the manual, from the publishers' files to the right answers."""

import gzip
import json

import pandas as pd
import polars as pl
import pyreadstat
import pytest
from support.recipes import sql_rows, sqlirt_command


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_senates_to_polarisation_with_no_row_lost(public):
    folder = public / "data/voteview"
    files = [*sorted(folder.glob("S11[4-9]_*.csv")), folder / "HSall_parties.csv"]
    sqlirt_command("load senate.duckdb", *files)
    sqlirt_command("fit senate.duckdb senate --walk-variance 0.02")
    gaps = sql_rows("senate.duckdb", "FROM irt.polarization('senate')")

    assert [row["term"] for row in gaps] == [str(congress) for congress in range(114, 120)]
    for row in gaps:
        assert (row["left"], row["right"], row["pooled"]) == ("Democrat", "Republican", False)
        assert 1 < row["lower"] < row["gap"] < row["upper"]
    n_lines = sum(len(f.read_text().splitlines()) - 1 for f in files if f.stem.endswith("_votes"))
    [counts] = sql_rows(
        "senate.duckdb",
        "SELECT count(*) AS loaded, count(bioname) AS named, count(date) AS dated, "
        "count(*) FILTER (is_president) + (SELECT n_votes + n_dropped FROM irt.versions) AS used "
        "FROM voteview_with_presidents",
    )
    assert set(counts.values()) == {n_lines}
    names = [row["name"] for row in sql_rows("senate.duckdb", "FROM irt.scores('senate')")]
    assert not [name for name in names if name.startswith(("OBAMA", "TRUMP", "BIDEN"))]

    sqlirt_command("load senate.duckdb", *folder.glob("S119_*.csv"))
    sqlirt_command("refresh senate.duckdb")
    assert sql_rows("senate.duckdb", "SELECT version FROM irt.versions") == [{"version": 1}]


def test_the_court_from_its_zip(public):
    folder = public / "data/scdb"
    sqlirt_command("load court.duckdb", *folder.glob("*.zip"))
    sqlirt_command("fit court.duckdb term2022 --where 'term = 2022'")
    scores = sql_rows("court.duckdb", "FROM irt.scores('term2022') ORDER BY theta")
    names = [row["name"] for row in scores]
    assert set(names[:3]) == {"SSotomayor", "EKagan", "KBJackson"}
    assert set(names[-2:]) == {"CThomas", "SAAlito"}

    fixed_prior = "--item-sd 2.5 --no-keep-unanimous"  # as Martin and Quinn have it
    sqlirt_command(f"fit court.duckdb careers --walk-variance 0.1 {fixed_prior} --method em")
    ours = pl.DataFrame(
        sql_rows(
            "court.duckdb", "SELECT subject, term::INT AS term, theta FROM irt.scores('careers')"
        )
    )
    theirs = pl.read_csv(folder / "martin_quinn_1937_2021.csv").rename({"justiceName": "subject"})
    both = ours.join(theirs, on=["subject", "term"])
    assert both.height > 670
    assert both.select(pl.corr("theta", "post_mn")).item() >= 0.98


PARTIES = ["Democrat", "Republican", "Independent", "Other", "Not sure"]
VIEWS = ["Very liberal", "Liberal", "Moderate", "Conservative", "Very conservative", "Not sure"]
SURVEY = "--subject case_id --wide 'CC18_*' --weight commonweight --party pid3 --ideology ideo5"


def test_the_survey_from_csv_and_from_labelled_stata(public, tmp_path):
    csv = public / "data/cces/cces18_sample.csv"
    frame = pd.read_csv(csv)
    labels = {"pid3": PARTIES, "ideo5": VIEWS}
    labels |= {name: ["Support", "Oppose"] for name in frame if name.startswith("CC18")}
    codes = {name: dict(enumerate(texts, 1)) for name, texts in labels.items()}
    pyreadstat.write_dta(frame, "plain.dta", variable_value_labels=codes)
    (tmp_path / "cces18.dta.gz").write_bytes(gzip.compress((tmp_path / "plain.dta").read_bytes()))

    sqlirt_command(f"load csv.duckdb {SURVEY} --yes 1 --no 2 --positive party=2", csv)
    sqlirt_command(f"load dta.duckdb cces18.dta.gz {SURVEY}")
    means = {}
    for kind in ("csv", "dta"):
        sqlirt_command(f"fit {kind}.duckdb cces")
        for label in ("party", "ideology"):
            rows = sql_rows(f"{kind}.duckdb", f"FROM irt.scores_by_{label}('cces')")
            means[kind, label] = {row[label]: row["mean"] for row in rows if row[label]}

    party, ideology = means["dta", "party"], means["dta", "ideology"]
    assert (list(party), list(ideology)) == (PARTIES, VIEWS)
    assert party["Democrat"] < party["Independent"] < party["Republican"]
    assert [ideology[view] for view in VIEWS[:5]] == sorted(ideology[view] for view in VIEWS[:5])
    for label in ("party", "ideology"):
        assert [*means["csv", label].values()] == pytest.approx([*means["dta", label].values()])
    [weighted] = sql_rows(
        "dta.duckdb",
        "SELECT sum(theta * commonweight) / sum(commonweight) AS mean FROM irt.scores('cces') "
        "JOIN cces18 ON subject = case_id::VARCHAR WHERE pid3 = 1",
    )
    [democrats] = sql_rows("dta.duckdb", "FROM irt.scores_by_party('cces') LIMIT 1")
    assert democrats["mean_score"] == pytest.approx(weighted["mean"])


def test_polis_long_and_wide_give_the_same_scores(public):
    folder = public / "data/polis_brexit"
    scores = []
    for name in ("votes", "participants-votes"):
        sqlirt_command(f"load {name}.duckdb", folder / f"{name}.csv", folder / "comments.csv")
        sqlirt_command(f"fit {name}.duckdb brexit")
        query = "SELECT subject, theta, sd, n_votes FROM irt.scores('brexit')"
        scores.append(sql_rows(f"{name}.duckdb", query))
    assert len(scores[0]) > 150
    assert scores[0] == scores[1]


def test_michigan_needs_no_option(public):
    loaded = json.loads(sqlirt_command("load mi.duckdb --json", public / "data/michigan_2023"))
    assert loaded["tables"][0]["rows_loaded"] == 172_974
    sqlirt_command("fit mi.duckdb mi --method em")
    for chamber in ("House", "Senate"):
        rows = sql_rows("mi.duckdb", f"FROM irt.scores_by_party('mi/{chamber}')")
        means = {row["party"]: row["mean"] for row in rows}
        assert means["Democrat"] < 0 < means["Republican"]
