import html
import re
from dataclasses import replace

import polars as pl
import pytest
from support import pictures
from support.commands import run

import sqlirt
from sqlirt import EM, Model, SqlirtError, Votes
from sqlirt.database.privacy import are_public_figures
from sqlirt.outputs import report
from sqlirt.outputs.plots import KINDS
from sqlirt.outputs.plots.source import Source
from sqlirt.outputs.report import listings, trust


def page_of(version, folder, **options):
    return version.report(folder / "report.html", **options).read_text(encoding="utf-8")


def statements(page):
    return [html.unescape(text) for text in re.findall("<pre><code>(.*?)</code>", page, re.DOTALL)]


def words_of(page, section):
    """A section's text, with a bar before each cell."""
    part = page.partition(f'<h2 id="{section}">')[2].partition("<details>")[0]
    part = re.sub("<t[dh](?: [^>]*)?>", "|", re.sub("<svg.*?</svg>", "", part))
    return " ".join(html.unescape(re.sub("<[^>]*>", "", part)).replace("\u2212", "-").split())


@pytest.fixture(scope="module")
def senate_page(senate, tmp_path_factory):
    return page_of(senate, tmp_path_factory.mktemp("senate"))


def test_the_answer_comes_first_in_the_sources_words(senate, senate_page):
    assert re.findall('<h2 id="(.*?)"', senate_page)[0] == "answer"
    assert "Where 64 senators stand" in senate_page
    answer = words_of(senate_page, "answer")
    ranks, gap = senate.ranks(term=117).sort("theta"), senate.polarization().row(-1, named=True)
    assert f"In Congress 117, {ranks['name'][0]} has the most liberal score" in answer
    assert f"{ranks['name'][-1]} the most conservative" in answer
    median = ranks.sort("p_median").row(-1, named=True)
    assert f"senator is {median['name']}, with a chance of {median['p_median']:.0%}" in answer
    assert "lies {gap:.2f} above".format(**gap) in answer
    assert "{lower:.2f} to {upper:.2f}".format(**gap) in answer
    assert "The largest move is that of SENATOR, Ca in Congress 116" in answer


def test_every_group_mean_and_interval_is_printed(senate, senate_page, waves, tmp_path):
    shown = words_of(senate_page, "terms")
    for line in senate.scores_by(["party", "term"]).to_dicts():
        assert "|{mean:.2f} ({mean_lower:.2f} to {mean_upper:.2f})".format(**line) in shown
    page = page_of(waves, tmp_path)
    for section, by in (("scores", "ideology"), ("terms", ["ideology", "term"])):
        for mean, se in waves.scores_by(by).filter(pl.col("n") >= 10)["mean", "se"].rows():
            printed = f"|{mean:z.2f} ({mean - 1.96 * se:z.2f} to {mean + 1.96 * se:z.2f})"
            assert printed in words_of(page, section)


def test_the_table_of_moves_counts_own_votes_in_every_term(senate, senate_page):
    move = senate.changes().filter(subject="14116", term="116").row(0, named=True)
    line = "|SENATOR, Ca|116|{change:.2f}|15|14|{own_votes:.2f}|".format(**move)
    assert line in words_of(senate_page, "changes")


def test_a_protest_is_flagged_and_a_check_that_is_not_run_says_so(
    senate, senate_page, tmp_path, monkeypatch
):
    assert re.search(r"may put [^.]*SENATOR, Aa", words_of(senate_page, "answer"))
    assert re.search(
        r"\|SENATOR, Aa(\|[^|]*){6}\|May be too central", words_of(senate_page, "all-subjects")
    )
    monkeypatch.setattr(trust, "MOST_VOTES_CHECKED", 1000)
    said = words_of(page_of(senate, tmp_path), "trust")
    for check in ("Scores that may be too central", "Roll calls that depend on each other"):
        assert f"{check}. Not checked, as it is slow on over 1,000 votes" in said


def test_dropped_codes_have_their_meanings(senate_page, tmp_path):
    assert "|Did not vote (code 9)|36" in words_of(senate_page, "fitted")
    votes = sqlirt.simulate(subjects=20, items=10).votes
    votes = votes.with_columns(
        response=pl.when(pl.int_range(pl.len()) < 3).then(8).otherwise("response")
    )
    labels = {"response": {8: "Don't know"}}
    version = sqlirt.connect(":memory:").fit(
        "m", votes, method="em", missing=8, value_labels=labels
    )
    assert "|Don't know (code 8)|3" in words_of(page_of(version, tmp_path), "fitted")


def test_a_reversed_sign_moves_no_one_and_swaps_the_ends(tmp_path):
    truth = sqlirt.simulate("survey", subjects=60, items=20)
    wing = pl.when(pl.col("theta") > 0).then(pl.lit("Conservative")).otherwise(pl.lit("Liberal"))
    store = pictures.store_of(truth.votes, truth.subjects.with_columns(ideology=wing))
    votes = Votes("votes", subjects="members", ideology="ideology")
    for side in ("Conservative", "Liberal"):
        version = store.fit("m", votes, Model(positive={"ideology": side}), "em")
        page = page_of(version, tmp_path, individuals=True)
        assert f"Higher is more {side.lower()}." in words_of(page, "scale")
    assert "sign was reversed, which moves no one. No score has moved." in words_of(page, "answer")


def test_a_second_dimension_has_a_direction_and_intervals(survey, tmp_path):
    page = page_of(survey, tmp_path, individuals=True)
    item, beta = survey.items(dim=2).sort("beta_lower")["item", "beta"].row(-1)
    second = words_of(page, "scale").partition("Which way dimension 2 runs.")[2]
    assert beta > 0 and f"A higher answer on “Question {item}” goes with a high score" in second
    score = survey.scores(dim=2).row(0, named=True)
    line = words_of(page, "all-subjects").partition(f"|{score['subject']}|")[2].split("|")
    assert "{theta:.2f} ({lower:.2f} to {upper:.2f})".format(**score) in line[:6]


def test_the_likelihood_is_named_and_shapes_the_curves(tmp_path):
    votes = sqlirt.simulate("survey", subjects=200, items=8).votes
    version = sqlirt.connect(":memory:").fit("m", votes, likelihood="guessing", method="em")
    assert "with the guessing likelihood" in words_of(page_of(version, tmp_path), "fitted")
    item, floor = version.items().sort(pl.col("beta").abs())["item", "guessing"].row(-1)
    [panel] = KINDS["curves"](Source(version), item).chart
    assert 0.01 < floor <= panel.marks[0].data["probability"].min() < floor + 0.05


def test_the_courts_count_is_of_conservative_votes(public):
    store = sqlirt.connect(":memory:")
    store.load(public / "data" / "scdb" / "SCDB_2023_01_justiceCentered_Citation.csv.zip")
    version = store.fit("court", source="scdb", where="term = 2022", method="em")
    cast = store.sql(
        "SELECT justiceName AS subject, avg((direction = 1)::INT) AS share FROM scdb_votes "
        "WHERE term = 2022 GROUP BY ALL"
    )
    shown = KINDS["vote_count"](Source(version)).chart.marks[0].data.join(cast, on="subject")
    assert len(shown) == 9 and shown["x"].to_list() == pytest.approx(shown["share"].to_list())
    assert shown.filter(subject="SAAlito")["x"].item() == pytest.approx(0.72, abs=0.01)


def test_a_survey_shows_no_respondent_and_no_small_group(survey, tmp_path):
    page = page_of(survey, tmp_path)
    assert "Ideal points on dimension 1 by party" in page and "Independent" in page
    assert not re.search(r"Respondent \d|id-\d|Tiny", page)
    assert "Zero is not “moderate”" in page and "inconsistent voter" in page


def test_a_small_body_of_unknown_people_is_not_shown_either(court, legislature, tmp_path):
    page = page_of(court, tmp_path)
    assert not re.search(r"Justice \d", page)
    assert "Traces of the chains" in page
    page = page_of(legislature, tmp_path)
    assert not re.search(r"Member \d|Neil", page)
    assert "What moved since version 1" in page


def test_the_sql_of_each_section_runs(court, tmp_path):
    page = page_of(court, tmp_path, individuals=True)
    assert "Careers" in page and "Posterior densities" in page and "Justice 1" in page
    found = statements(page)
    assert len(found) > 15
    with court.database.read() as session:
        for statement in found:
            if "sqlirt check" not in statement:
                assert session.rows(statement), statement


@pytest.mark.parametrize(
    ("votes", "weighted", "is_public"),
    [
        ({"subject": "ICPSR"}, False, True),
        ({"subject": ["justiceName"]}, False, True),
        ({"subject": "people_id", "item": "roll_call_id"}, False, True),
        ({"subject": "people_id", "item": "question"}, False, False),
        ({"subject": ["ccode", "respondent"]}, False, False),
        ({"subject": "subject", "name": "name", "party": "party"}, False, False),
        ({"subject": "ccode"}, True, False),
        ({}, False, False),
    ],
)
def test_only_a_public_key_makes_public_figures(court, votes, weighted, is_public):
    record = replace(court.record, specification={"votes": votes}, weighted=weighted)
    assert are_public_figures(record) is is_public


def test_too_long_a_table_is_refused(court, tmp_path, monkeypatch):
    monkeypatch.setattr(listings, "MAX_REPORT_ROWS", 5)
    with pytest.raises(SqlirtError, match="up to 5 scores"):
        page_of(court, tmp_path, individuals=True)


def test_a_fit_that_did_not_converge_says_so_first(tmp_path):
    truth = sqlirt.simulate(subjects=20, items=10)
    store = pictures.store_of(truth.votes, truth.subjects, tmp_path / "votes.duckdb")
    store.try_fit("m", Votes("votes"), Model(), EM(max_sweeps=2))
    said = run("report", store.database.path, "m", "--version", 1, "-o", tmp_path / "m.html")
    assert "--individuals" in said.output
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    top = page.partition("<main>")[0]
    assert "did not converge" in top and "is not published" in top
    assert str(tmp_path) not in page


def test_an_export_in_another_schema_has_a_report(tmp_path):
    truth = sqlirt.simulate(subjects=20, items=10)
    pictures.store_of(truth.votes, truth.subjects, tmp_path / "votes.duckdb")
    store = sqlirt.connect(tmp_path / "votes.duckdb", "my store")
    store.fit("m", Votes("votes"), Model(parameters=1), individuals=True)
    store.check("m", pairs=False)
    assert "Fitted again without" in page_of(store.version("m"), tmp_path)
    store.export(tmp_path / "copy.duckdb")
    page = page_of(sqlirt.connect(tmp_path / "copy.duckdb", "my store").version("m"), tmp_path)
    assert "How sharply the items divide" in page and "Characteristic curves" not in page
    assert "Not checked, as this copy of the version holds no responses" in page
    store.configure("m", individuals=False)
    store.export(tmp_path / "closed.duckdb")
    with pytest.raises(SqlirtError, match="holds no individuals"):
        page_of(sqlirt.connect(tmp_path / "closed.duckdb", "my store").version("m"), tmp_path)


def test_64600_respondents_take_under_5_mb_even_when_listed(public, tmp_path):
    file = public / "data" / "cces" / "cces16_items.csv"
    votes = Votes(f"FROM '{file}'", subject="V101", wide="CC16_*", yes=1, no=2)
    version = sqlirt.connect(":memory:").fit("cces", votes)
    page = page_of(version, tmp_path, individuals=True)
    assert version.record.n_subjects == 64_600 and "222168628" in page
    assert len(page.encode()) < 5_000_000


def test_the_file_is_free_while_charts_are_drawn(tmp_path, monkeypatch):
    path = tmp_path / "votes.duckdb"
    version = sqlirt.connect(path).fit("m", sqlirt.simulate("survey", subjects=40, items=8).votes)

    def after_a_write(figure):
        sqlirt.connect(path, lock_timeout=0).sql("CREATE TABLE IF NOT EXISTS written (x INT)")
        return "<svg/>"

    monkeypatch.setattr(report, "drawn", after_a_write)
    page_of(version, tmp_path)
    assert sqlirt.connect(path).sql("FROM written").is_empty()
