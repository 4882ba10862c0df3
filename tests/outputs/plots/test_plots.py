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
from sqlirt import Model, SqlirtError, Votes
from sqlirt.outputs.plots import KINDS
from sqlirt.outputs.plots.bins import counted_bins
from sqlirt.outputs.plots.colours import DEMOCRAT, REPUBLICAN, Parties
from sqlirt.outputs.plots.source import Source, Unsuited
from sqlirt.outputs.plots.terms import term_scale
from sqlirt.outputs.plots.text import text_width, wrapped
from sqlirt.outputs.plots.vega import specification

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
    tables = specification(KINDS[kind](Source(version), **options))["datasets"].values()
    return next(pl.DataFrame(rows) for rows in tables if rows and set(columns) <= rows[0].keys())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("body", UNSUITED)
def test_each_plot_fits_a_phone_or_is_refused(request, tmp_path, body, kind):
    version = request.getfixturevalue(body)
    if kind in UNSUITED[body] or kind.startswith(("class_", "positions", "popularity")):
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
    source = Source(survey, fewest)
    bars = counted_bins(source, f"(SELECT theta, 1 AS weight FROM {source.call('scores')})", 1)
    theta = survey.scores()["theta"]
    counts = [theta.is_between(low, high, "left").sum() for low, high in bars["low", "high"].rows()]
    assert min(counts) >= fewest and sum(counts) == len(theta)
    density = np.array(counts) / (bars["high"] - bars["low"]).to_numpy()
    np.testing.assert_allclose(bars["share"] / bars["share"].max(), density / density.max())


def test_vote_count_turns_items_to_the_positive_side_where_that_is_known(court):
    votes = court.votes().filter(term="Term 3").join(court.items(), on="item")
    is_divided = pl.col("level").n_unique().over("item") > 1
    counted = votes.filter(is_divided, (pl.col("beta_lower") > 0) | (pl.col("beta_upper") < 0))
    assert 0 < len(counted) < len(votes.filter(is_divided)) < len(votes)
    on_side = (pl.col("level") == 1) == (pl.col("beta") > 0)
    expected = counted.group_by("subject").agg(share=on_side.mean())["share"].sort()
    shown = data(court, "vote_count", "x", "y", "tip")
    np.testing.assert_allclose(shown["x"], expected, atol=1e-4)
    assert np.corrcoef(shown["x"], shown["y"])[0, 1] > 0.9


def test_cutting_lines_lie_where_the_odds_are_even(survey):
    item = survey.items().filter(n_levels=4).sort(pl.col("beta").abs())["item"][-1]
    slopes = survey.items(dim=None).filter(item=item)["beta"].to_numpy()
    lines = KINDS["map"](Source(survey), item).chart.marks[-1].data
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
    assert term_scale(["1", "2", "3"], "Term").ticks(720) == {1: "1", 2: "2", 3: "3"}


def test_careers_take_names_and_show_the_median(court):
    name = court.scores()["name"][0]
    shown = data(court, "careers", "lower", "label", subjects=name)
    np.testing.assert_allclose(shown["theta"], court.trajectory(name)["theta"], atol=1e-4)
    tables = specification(KINDS["careers"](Source(court), name))["datasets"].values()
    middle = next(rows for rows in tables if {row.get("label") for row in rows} == {"Median"})
    medians = court.scores_by_term()["median"]
    np.testing.assert_allclose([row["theta"] for row in middle], medians, atol=1e-4)


def test_careers_name_every_justice(public, tmp_path):
    file = public / "data" / "court_1937_2013" / "votes.csv"
    votes = Votes(f"FROM '{file}'", subject="justice", item="case", response="vote", term="term")
    version = sqlirt.connect(":memory:").fit("court", votes, Model(walk_variance=0.1), "em")
    everyone = version.scores()["subject"].unique().to_list()
    assert len(everyone) == 45
    for options in ({"names": True}, {"subjects": everyone}):
        panels = KINDS["careers"](Source(version), **options).chart
        assert sorted(panel.title for panel in panels) == sorted(everyone)


def test_densities_have_66_and_95_percent_intervals(court):
    shown = data(court, "densities", "inner_lower")
    draws = court.draws(term="Term 3").join(shown, on="subject")
    for ends, share in ((("inner_lower", "inner_upper"), 0.66), (("lower", "upper"), 0.95)):
        inside = draws.group_by("subject").agg(inside=pl.col("theta").is_between(*ends).mean())
        np.testing.assert_allclose(inside["inside"], share, atol=0.01)


@pytest.mark.parametrize("by", ["ideology", ["party", "ideology"]])
def test_a_crosstab_over_waves_draws_the_macro(waves, by):
    labels = [by] if isinstance(by, str) else by
    expected = waves.scores_by([*labels, "term"])
    chart = KINDS["trend"](Source(waves), by).chart
    panels = [chart] if by == "ideology" else chart  # many groups have a panel each
    lines = pl.concat(m.data for panel in panels for m in panel.marks if m.kind == "line")
    key = pl.format("{}/{}", pl.col("label").str.replace_all(", ", "/"), "term")
    both = expected.join(lines.with_columns(value=key), on="value")
    assert len(both) == len(expected) > 9
    np.testing.assert_allclose(both["theta"], both["mean"])
    np.testing.assert_allclose(both["upper"], both["mean"] + 1.96 * both["se"])


def test_responses_keep_their_letter_case(waves):
    legend = KINDS["curves"](Source(waves)).legend
    assert [entry.label for entry in legend] == pictures.ANSWERS


@pytest.mark.parametrize(
    "label", ["消費税を引き上げるべきだ" * 6, "one two " * 30, "a " + "W" * 70]
)
def test_a_label_wraps_and_loses_nothing(label):
    lines = wrapped(label, 120)
    assert max(map(text_width, lines)) <= 120
    assert "".join(lines).replace(" ", "") == label.replace(" ", "")


def test_no_two_people_or_items_share_a_label(tmp_path):
    truth = sqlirt.simulate(subjects=12, items=12)
    name = pl.when(pl.col("subject") < 3).then(
        pl.format("Lee,{}Jo", pl.lit(" ").repeat_by("subject").list.join(""))
    )
    members = truth.subjects.with_columns(name=name.otherwise("name"))
    store = pictures.store_of(truth.votes.with_columns(text=pl.lit("The same. " * 40)), members)
    version = store.fit("m", Votes("votes", item_attributes="text", **pictures.LABELS), method="em")
    for kind in ("ideal_points", "discriminations"):
        drawing = ElementTree.parse(version.plot.save(kind, tmp_path / "a.svg", width=340))
        marks = drawing.findall(".//{*}g[@class]")
        [texts] = [each for each in marks if "mark-text role-mark" in each.get("class")]
        assert len({"".join(text.itertext()) for text in texts}) == len(texts) == 12
    assert data(version, "ideal_points", "label", subjects=1)["label"][0] == "Lee, Jo (1)"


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
        ("careers", {"subjects": 1, "names": True}, "Leave out names or subjects"),
        ("trend", {"by": "term"}, "by is 'term'"),
        ("trend", {"by": "height"}, "no attribute 'height'"),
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
