import html
import json
import re
from dataclasses import replace

import pytest
from support import pictures
from support.commands import run

import sqlirt
from sqlirt import EM, Model, SqlirtError, Votes
from sqlirt.database.privacy import are_public_figures
from sqlirt.outputs.report import blocks, directory


@pytest.fixture(autouse=True)
def charts_as_data(monkeypatch):
    """Put each chart's data in the page where its drawing would be, so that all of it is seen."""

    def as_text(specification):
        return f"<svg><desc>{html.escape(json.dumps(specification))}</desc></svg>"

    monkeypatch.setattr(blocks, "svg", as_text)


def page_of(version, folder, **options):
    return version.report(folder / "report.html", **options).read_text(encoding="utf-8")


def statements(page):
    return [html.unescape(text) for text in re.findall("<pre><code>(.*?)</code>", page, re.DOTALL)]


def test_a_survey_shows_no_respondent_and_no_small_group(survey, tmp_path):
    page = page_of(survey, tmp_path)
    assert "Ideal points by party" in page and "Independent" in page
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
    monkeypatch.setattr(directory, "MAX_REPORT_ROWS", 5)
    with pytest.raises(SqlirtError, match="up to 5 scores"):
        page_of(court, tmp_path, individuals=True)


def test_a_fit_that_did_not_converge_says_so_first(tmp_path):
    truth = sqlirt.simulate(subjects=20, items=10)
    store = pictures.store_of(truth.votes, truth.subjects, tmp_path / "votes.duckdb")
    store.try_fit("m", Votes("votes"), Model(), EM(max_sweeps=2))
    said = run("report", store.database.path, "m", "--version", 1, "-o", tmp_path / "m.html")
    assert "--individuals" in said.output
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    assert "did not converge" in page.partition("<main>")[0]
    assert str(tmp_path) not in page


def test_an_export_in_another_schema_has_a_report(tmp_path):
    truth = sqlirt.simulate(subjects=20, items=10)
    pictures.store_of(truth.votes, truth.subjects, tmp_path / "votes.duckdb")
    store = sqlirt.connect(tmp_path / "votes.duckdb", "my store")
    store.fit("m", Votes("votes"), Model(parameters=1), individuals=True)
    store.check("m", pairs=False)
    assert "had not seen" in page_of(store.version("m"), tmp_path)
    store.export(tmp_path / "copy.duckdb")
    page = page_of(sqlirt.connect(tmp_path / "copy.duckdb", "my store").version("m"), tmp_path)
    assert "Item discriminations" in page and "Characteristic curves" not in page


def test_64600_respondents_take_under_5_mb_even_when_listed(public, tmp_path, monkeypatch):
    monkeypatch.undo()
    file = public / "data" / "cces" / "cces16_items.csv"
    votes = Votes(f"FROM '{file}'", subject="V101", wide="CC16_*", yes=1, no=2)
    version = sqlirt.connect(":memory:").fit("cces", votes)
    page = page_of(version, tmp_path, individuals=True)
    assert version.record.n_subjects == 64_600 and "222168628" in page
    assert len(page.encode()) < 5_000_000


def test_the_file_is_free_while_charts_are_drawn(tmp_path, monkeypatch):
    path = tmp_path / "votes.duckdb"
    version = sqlirt.connect(path).fit("m", sqlirt.simulate("survey", subjects=40, items=8).votes)

    def after_a_write(specification):
        sqlirt.connect(path, lock_timeout=0).sql("CREATE TABLE IF NOT EXISTS written (x INT)")
        return "<svg/>"

    monkeypatch.setattr(blocks, "svg", after_a_write)
    page_of(version, tmp_path)
    assert sqlirt.connect(path).sql("FROM written").is_empty()
