"""The benchmarks' own arithmetic and bookkeeping. Nothing here depends on a time."""

import re
from dataclasses import astuple

import polars as pl
import pytest

import sqlirt
from benchmarks import internals, jobs, peers, report
from benchmarks.accuracy import EM_BARS, GIBBS_BARS, compare
from benchmarks.sections import SECTIONS

REFERENCE = pl.DataFrame({"subject": ["1", "2"], "mean": [-1.0, 1.0], "sd": [0.1, 0.5]})


def test_errors_are_in_the_references_sds():
    scores = pl.DataFrame({"subject": [2, 1], "theta": [1.1, -1.02], "sd": [0.55, 0.11]})
    found = compare(scores, REFERENCE)
    assert astuple(found) == pytest.approx((0.2, 0.2, 1.1, 1.1, 1.1))
    assert found.meets(EM_BARS)
    assert not found.meets(GIBBS_BARS)


def test_a_missing_subject_is_no_match():
    with pytest.raises(ValueError, match="1 scores match"):
        compare(pl.DataFrame({"subject": [1], "theta": [-1.0], "sd": [0.1]}), REFERENCE)


def test_each_section_rewrites_only_its_own_part_of_the_page(tmp_path):
    page, before = tmp_path / "page.md", report.PAGE.read_text()
    page.write_text(before)
    for name in [*SECTIONS, *SECTIONS]:
        report.rewrite(name, f"table of {name}", page)
    block = re.compile(r"<!-- begin (\w+) -->\n(.*?)<!-- end \1 -->", re.DOTALL)
    assert dict(block.findall(page.read_text())) == {n: f"table of {n}\n" for n in SECTIONS}
    assert block.sub("", page.read_text()).rstrip() == block.sub("", before).rstrip()


def test_the_page_has_no_targets():
    printed = report.table(["", "target", "time"], [["a", "met", ""], ["b", "", "1 s"]])
    shown = report.table(["", "time"], [["a", ""], ["b", "1 s"]])
    assert report.without_targets(f"{printed}\n\nText.") == f"{shown}\n\nText."


def test_a_peer_that_is_not_installed_has_no_title(monkeypatch, tmp_path):
    assert peers.Peer("", "no-such-peer", "none.py").title() is None
    monkeypatch.setenv("PATH", str(tmp_path))
    assert peers.BIN_IRT.title() is None


def test_the_clocks_still_find_the_engines_passes_and_steps():
    case, stages = jobs.Shape("legislature", 20, 30).case(), []
    with (
        internals.clocked_passes(internals.EM_PASS, *internals.GIBBS_PASSES) as clocks,
        internals.clocked_steps() as steps,
    ):
        method = sqlirt.Gibbs(draws=20, warmup=5, threads=1, min_ess=1, max_rhat=9)
        case.estimate(method, lambda stage, done, total: stages.append(stage))
    assert all(clock.rows and clock.rows % 20 == 0 for clock in clocks.values())
    assert steps.seconds > 0
    assert internals.SWEEP_STAGE in stages


def test_copied_versions_read_like_the_first(tmp_path):
    store = sqlirt.connect(tmp_path / "store.duckdb")
    first = store.fit("m", sqlirt.simulate("court").votes)
    internals.copy_versions(store.database.path, 2)
    assert store.version("m").number == 3
    assert store.version("m").scores().equals(first.scores())
