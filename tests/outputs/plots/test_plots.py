import json
import subprocess
import sys
from xml.etree import ElementTree

import altair
import numpy as np
import polars as pl
import pytest
from support import pictures
from support.commands import run

import sqlirt
from sqlirt import SqlirtError, Votes
from sqlirt.outputs.plots import KINDS
from sqlirt.outputs.plots.bins import counted_bins
from sqlirt.outputs.plots.colours import DEMOCRAT, REPUBLICAN, Parties
from sqlirt.outputs.plots.marks import term_axis
from sqlirt.outputs.plots.source import Source, Unsuited

UNSUITED = {
    "legislature": {
        "densities",
        "careers",
        "trend",
        "polarization",
        "map",
        "traces",
        "chain_ranks",
    },
    "survey": {"densities", "careers", "trend", "polarization", "traces", "chain_ranks", "changes"},
    "court": {"map", "changes"},
}


def data(version, kind, *columns, **options):
    """The first of a plot's tables that has these columns."""
    tables = KINDS[kind](Source(version), **options).specification(720)["datasets"].values()
    return next(pl.DataFrame(rows) for rows in tables if rows and set(columns) <= rows[0].keys())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("body", UNSUITED)
def test_each_plot_fits_a_phone_or_is_refused(request, tmp_path, body, kind):
    version = request.getfixturevalue(body)
    if kind in UNSUITED[body]:
        with pytest.raises(Unsuited):
            getattr(version.plot, kind)()
        return
    drawing = ElementTree.parse(version.plot.save(kind, tmp_path / "a.svg", width=340)).getroot()
    assert 300 <= float(drawing.get("width")) <= 345
    assert len(drawing.findall(".//{*}path") + drawing.findall(".//{*}line")) > 15
    assert b"NaN" not in ElementTree.tostring(drawing)


def test_charts_are_valid_altair_and_save_themselves(court, tmp_path):
    for chart in (court.plot.careers(), court.plot.traces()):
        assert isinstance(chart, altair.TopLevelMixin)
        chart.save(tmp_path / "a.png")
        assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_name_cannot_end_the_script_of_a_notebook_cell(legislature):
    page = legislature.plot.ideal_points().to_html()
    assert "onerror=alert" in page
    assert "</script><img" not in page and "<!--" not in page


def test_ideal_points_are_the_scores_in_order(legislature):
    shown = data(legislature, "ideal_points", "theta", "row")
    scores = legislature.scores().sort("theta", "subject")
    assert shown["subject"].to_list() == scores["subject"].to_list()
    for column in ("theta", "lower", "upper"):
        np.testing.assert_allclose(shown[column], scores[column], atol=1e-4)


def test_a_crowd_is_summarised_with_its_weights(survey):
    scores = survey.scores()
    slices = data(survey, "ideal_points", "percentile")
    assert len(slices) <= 100
    mean = np.average(scores["theta"], weights=scores["weight"])
    assert slices["theta"].mean() == pytest.approx(mean, abs=0.02)
    means = data(survey, "distribution", "mean", by="party")
    expected = survey.scores_by_party().sort("mean")
    np.testing.assert_allclose(means["mean"], expected["mean"], atol=1e-4)


@pytest.mark.parametrize("fewest", [1, 10])
def test_no_bar_stands_for_fewer_than_allowed(survey, fewest):
    source = Source(survey)
    bars = counted_bins(source, "theta", source.call("scores"), fewest=fewest)
    theta = survey.scores()["theta"]
    counts = [theta.is_between(low, high, "left").sum() for low, high in bars["low", "high"].rows()]
    assert min(counts) >= fewest and sum(counts) == len(theta)
    density = np.array(counts) / (bars["high"] - bars["low"]).to_numpy()
    np.testing.assert_allclose(bars["share"] / bars["share"].max(), density / density.max())


def test_vote_count_turns_items_to_the_positive_side(legislature):
    votes = legislature.votes().join(legislature.items(), on="item")
    on_side = (pl.col("level") == 1) == (pl.col("beta") > 0)
    expected = votes.group_by("subject").agg(share=on_side.mean())["share"].sort()
    shown = data(legislature, "vote_count", "x", "y")
    np.testing.assert_allclose(shown["x"], expected, atol=1e-4)
    assert np.corrcoef(shown["x"], shown["y"])[0, 1] > 0.9


def test_cutting_lines_lie_where_the_odds_are_even(survey):
    item = survey.items().filter(n_levels=4).sort(pl.col("beta").abs())["item"][-1]
    slopes = survey.items(dim=None).filter(item=item)["beta"].to_numpy()
    tables = KINDS["map"](Source(survey), item).specification(720)["datasets"]
    lines = pl.DataFrame(list(tables.values())[-1])
    taus = survey.thresholds().filter(item=item)["tau"]
    for end in (["x", "y"], ["x2", "y2"]):
        np.testing.assert_allclose(lines[end].to_numpy() @ slopes, taus, atol=1e-3)


def test_an_item_of_many_levels_has_one_curve():
    truth = sqlirt.simulate("survey", subjects=300, items=6, levels=11)
    store = pictures.store_of(truth.votes, truth.subjects)
    version = store.fit("m", Votes("votes", levels=truth.levels))
    line = data(version, "curves", "probability", items=1)
    scores = version.scores().join(version.predict(item=1), on="subject")
    drawn = np.interp(scores["theta"], line["theta"], line["probability"])
    np.testing.assert_allclose(drawn, scores["expected"] / 10, atol=0.005)


def test_few_terms_have_one_tick_each():
    assert term_axis(["1", "2", "3"], 720)["axis"]["values"] == [1, 2, 3]


def test_careers_take_names_and_show_the_median(court):
    name = court.scores()["name"][0]
    shown = data(court, "careers", "lower", "label", subjects=name)
    np.testing.assert_allclose(shown["theta"], court.trajectory(name)["theta"], atol=1e-4)
    tables = KINDS["careers"](Source(court), name).specification(720)["datasets"].values()
    middle = next(rows for rows in tables if {row.get("label") for row in rows} == {"Median"})
    medians = court.scores_by_term()["median"]
    np.testing.assert_allclose([row["theta"] for row in middle], medians, atol=1e-4)


def test_changes_show_the_largest_moves(legislature):
    largest = legislature.changes().sort(pl.col("change").abs(), descending=True).head(5)
    shown = data(legislature, "changes", "theta_before", top=5)
    assert shown["subject"].to_list() == largest["subject"].to_list()


@pytest.mark.parametrize(
    ("column", "left", "right", "is_customary"),
    [
        ("party", "Democratic Party", "republican", True),
        ("party", "D", "R", True),
        ("party_code", "100", "200", True),
        ("party", "100", "200", False),
        ("party", "Liberal Democrats", "Les Republicains", False),
    ],
)
def test_only_the_american_parties_are_blue_and_red(column, left, right, is_customary):
    truth = sqlirt.simulate(subjects=12, items=12)
    party = pl.when(pl.col("theta") < 0).then(pl.lit(left)).otherwise(pl.lit(right))
    store = pictures.store_of(truth.votes, truth.subjects.select("subject", party.alias(column)))
    parties = Parties(Source(store.fit("m", Votes("votes", subjects="members", party=column))))
    colours = parties.colour(left), parties.colour(right)
    assert (
        colours == (DEMOCRAT, REPUBLICAN)
        if is_customary
        else not {DEMOCRAT, REPUBLICAN} & {*colours}
    )


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("ideal_points", {"term": "Term 9"}, "no term 'Term 9'"),
        ("ideal_points", {"party": "Whig"}, "party 'Whig'"),
        ("ideal_points", {"dim": 2}, "dim is 2"),
        ("ideal_points", {"by": "party"}, "no option 'by'"),
        ("ideal_points", {"width": 10}, "width is 10"),
        ("ideal_points", {"names": "no"}, "names is 'no'"),
        ("careers", {"subjects": ["Nobody"]}, "no subject 'Nobody'"),
        ("careers", {"subjects": []}, "0 subjects"),
        ("distribution", {"by": "height"}, "no attribute 'height'"),
        ("curves", {"items": "nothing"}, "no item 'nothing'"),
        ("traces", {"items": 1, "subjects": 1}, "one or the other"),
    ],
)
def test_bad_options_are_explained(court, kind, options, message):
    with pytest.raises(SqlirtError, match=message):
        getattr(court.plot, kind)(**options)


def test_the_command_writes_files_and_spares_the_database(tmp_path):
    database = tmp_path / "store.svg"
    model = pictures.legislature(database).model
    before = database.read_bytes()
    (tmp_path / "link.html").symlink_to(database)
    (tmp_path / "twin.png").hardlink_to(database)
    for command, name in [("plot", "store.svg"), ("plot", "twin.png"), ("report", "link.html")]:
        refusal = run(command, database, model, "-o", tmp_path / name, code=1)
        assert "the database itself" in refusal.output
    assert database.read_bytes() == before

    folder = tmp_path / "out"
    assert "does not exist" in run("plot", database, model, "-o", folder / "a.png", code=1).output
    folder.mkdir()
    assert "must end in" in run("plot", database, model, "-o", folder / "a.csv", code=1).output
    for name, start in {"a.png": b"\x89PNG", "a.PDF": b"%PDF", "a.json": b"{"}.items():
        said = run(
            "plot", database, model, "distribution", "--by", "party", "--json", "-o", folder / name
        )
        assert json.loads(said.output) == {"file": str(folder / name)}
        assert (folder / name).read_bytes().startswith(start)
    kept = {file: file.read_bytes() for file in folder.iterdir()}
    assert (
        "static model"
        in run("plot", database, model, "careers", "-o", folder / "a.png", code=1).output
    )
    assert {file: file.read_bytes() for file in folder.iterdir()} == kept and len(kept) == 3


def test_the_command_names_every_plot():
    from sqlirt.cli.pictures import _KINDS

    assert _KINDS.replace(" or", ",").rstrip(".").replace("-", "_").split(", ") == list(KINDS)


def test_without_the_extra(legislature, monkeypatch, tmp_path):
    for name in ("altair", "vl_convert", "jinja2"):
        monkeypatch.setitem(sys.modules, name, None)
    for attempt in (
        legislature.plot.ideal_points,
        lambda: legislature.plot.save("ideal_points", tmp_path / "a.png"),
        lambda: legislature.report(tmp_path / "a.html"),
    ):
        with pytest.raises(SqlirtError, match="extra `plot`"):
            attempt()
    assert not list(tmp_path.iterdir())
    code = "import sys, sqlirt.outputs.report; "
    code += "assert not {'altair', 'vl_convert', 'jinja2'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
