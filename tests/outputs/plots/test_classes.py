"""The pictures and the report of latent classes show what the macros give."""

from html import unescape
from xml.etree import ElementTree

import pytest

from sqlirt.outputs.plots import KINDS
from sqlirt.outputs.plots.source import Source, Unsuited


def test_the_dots_are_the_macros_figures(classes):
    version, scale = classes
    dots = KINDS["class_profiles"](Source(version), items=[2]).chart.marks[-1].data
    rates = version.class_items().filter(item="2")
    assert dots["probability"].to_list() == rates["probability"].to_list()
    assert dots["row"].to_list() == rates["level"].to_list()
    dots = KINDS["class_scores"](Source(scale), "classes").chart.marks[-1].data.sort("class")
    assert dots["mean"].to_numpy() == pytest.approx(scale.scores_by_class(version)["mean_score"])


def test_each_plot_fits_a_phone_or_is_refused(classes, tmp_path):
    version, scale = classes
    for owner, kind, options in [
        (version, "class_shares", {"by": "party"}),
        (version, "class_profiles", {}),
        (scale, "class_scores", {"classes": "classes"}),
    ]:
        file = owner.plot.save(kind, tmp_path / "a.svg", width=340, **options)
        assert 300 <= float(ElementTree.parse(file).getroot().get("width")) <= 345
    with pytest.raises(Unsuited, match="Plot class_shares or class_profiles"):
        version.plot.ideal_points()


def test_the_report_leads_with_the_shares_and_names_no_respondent(classes, tmp_path):
    version, _ = classes
    page = version.report(tmp_path / "a.html").read_text()
    opening = unescape(page.partition("<nav")[0])
    for share, lower in version.classes()["share", "lower"].rows():
        assert f"{share:.0%} of the subjects (95% interval {lower:.0%} to" in opening
    assert "Since version 1." in opening
    assert "Where the classes lie on the scale" in page
    assert not any(text in page for text in ("Respondent 1", "Tiny", "<img src=x"))
