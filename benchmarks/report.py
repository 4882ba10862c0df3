"""Markdown tables, and their places in docs/performance.md."""

import platform
import re
from collections.abc import Iterable, Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path

import numpy as np
import psutil

from benchmarks.accuracy import Accuracy
from benchmarks.internals import INSTRUCTIONS
from sqlirt.threads import available_threads

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def figure(value: float) -> str:
    """Three digits, or all of those before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def seconds(value: float) -> str:
    return f"{figure(1000 * value)} ms" if value < 1 else f"{figure(value)} s"


def size(count: float) -> str:
    for unit, factor in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= factor:
            return f"{figure(count / factor)} {unit}"
    return f"{figure(count / 1e3)} kB"


def times(ratio: float) -> str:
    return f"{figure(ratio)}x"


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def at_least(value: float, target: float | None, unit: str = "x") -> str:
    return "none" if target is None else f"at least {target:g}{unit}: {verdict(value >= target)}"


def at_most(value: float, target: float, unit: str = "x") -> str:
    return f"at most {target:g}{unit}: {verdict(value <= target)}"


def errors(accuracy: Accuracy) -> str:
    ratio = "no SDs" if np.isnan(accuracy.median_ratio) else f"SD ratio {accuracy.median_ratio:.2f}"
    return f"RMS {accuracy.rms_error:.2f}, largest {accuracy.largest_error:.2f}, {ratio}"


def provenance(section: str, took: float) -> str:
    names = re.findall(r"model name\s*:\s*(.*)", Path("/proc/cpuinfo").read_text())
    libraries = ", ".join(f"{n} {version(n)}" for n in ("sqlirt", "DuckDB", "Polars", "NumPy"))
    return (
        f"*`python -m benchmarks {section}`, {date.today()}, {took:.0f} s. "
        f"{names[0] if names else platform.machine()}, {available_threads()} cores, "
        f"{INSTRUCTIONS}, {psutil.virtual_memory().total / 1e9:.0f} GB. "
        f"Python {platform.python_version()}, {libraries}.*"
    )


def without_targets(text: str) -> str:
    """The command prints each figure beside its target. The manual has the figures alone."""

    def cut(found: re.Match[str]) -> str:
        header, _, *rows = (line[2:-2].split(" | ") for line in found[0].splitlines())
        kept = [k for k, title in enumerate(header) if title != "target"]
        return table([header[k] for k in kept], ([row[k] for k in kept] for row in rows))

    return re.sub(r"^\|.*\|(\n\|.*\|)+$", cut, text, flags=re.MULTILINE)


def rewrite(section: str, text: str, page: Path = PAGE) -> None:
    """A section that has no place on the page yet goes at its end."""
    begin, end = f"<!-- begin {section} -->", f"<!-- end {section} -->"
    present = page.read_text()
    before, rest = (present if begin in present else f"{present}\n{begin}{end}\n").split(begin)
    _, after = rest.split(end)
    page.write_text(f"{before}{begin}\n{without_targets(text)}\n{end}{after}")
