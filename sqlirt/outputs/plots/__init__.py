"""Plots of one version. Each kind is a function from a `Source` to a `Figure`."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlirt.errors import SqlirtError, listed
from sqlirt.outputs.plots import (
    careers,
    chains,
    changes,
    classes,
    files,
    groups,
    items,
    occurrences,
    scatter,
    subjects,
    terms,
)
from sqlirt.outputs.plots.extra import library
from sqlirt.outputs.plots.figure import Figure
from sqlirt.outputs.plots.source import Fitted, Source, Unsuited
from sqlirt.outputs.plots.vega import WIDTH, Spec, specification
from sqlirt.spec.values import whole_number

if TYPE_CHECKING:
    from altair import TopLevelMixin

KINDS: dict[str, Callable[..., Figure]] = {}
# The plots that take every subject to be spatial, or need stored chains.
_OF_ONE_TYPE = (
    "distribution",
    "trend",
    "polarization",
    "curves",
    "vote_count",
    "item_pairs",
    "traces",
    "chain_ranks",
)


def _method(kind: str, draw: Callable[..., Figure]) -> Callable[..., "TopLevelMixin"]:
    """The method that gives a kind of figure as an Altair chart."""
    KINDS[kind] = draw

    def chart(self: "Plots", /, *arguments: Any, **options: Any) -> Any:
        altair = library("altair")
        drawn = self._specification(kind, *arguments, **options)
        whole = altair.LayerChart if "layer" in drawn else altair.ConcatChart
        return whole.from_dict(drawn, validate=False)

    chart.__name__, chart.__doc__ = kind, draw.__doc__
    width = inspect.Parameter("width", inspect.Parameter.KEYWORD_ONLY, default=WIDTH)
    parameters = [*inspect.signature(draw).parameters.values(), width]
    signature = inspect.Signature(parameters, return_annotation="altair.TopLevelMixin")
    chart.__signature__ = signature  # type: ignore[attr-defined]
    return chart


class Plots:
    """`version.plot`. Each plot is an Altair chart, `width` pixels wide in all."""

    def __init__(self, version: Fitted) -> None:
        self._version = version

    ideal_points = _method("ideal_points", subjects.ideal_points)
    densities = _method("densities", subjects.densities)
    distribution = _method("distribution", groups.distribution)
    careers = _method("careers", careers.careers)
    trend = _method("trend", terms.trend)
    polarization = _method("polarization", terms.polarization)
    discriminations = _method("discriminations", items.discriminations)
    curves = _method("curves", items.curves)
    vote_count = _method("vote_count", scatter.vote_count)
    map = _method("map", scatter.plane)
    item_pairs = _method("item_pairs", items.item_pairs)
    traces = _method("traces", chains.traces)
    chain_ranks = _method("chain_ranks", chains.chain_ranks)
    changes = _method("changes", changes.changes)
    positions = _method("positions", occurrences.positions)
    popularity = _method("popularity", occurrences.popularity)
    class_shares = _method("class_shares", classes.class_shares)
    class_profiles = _method("class_profiles", classes.class_profiles)
    class_scores = _method("class_scores", classes.class_scores)

    def save(self, kind: str, path: str | os.PathLike[str], **options: Any) -> Path:
        """Write a plot as PNG, SVG, PDF or Vega-Lite JSON, replacing the file in one step."""
        target = files.checked_target(path, files.SUFFIXES, self._version.database)
        drawn = self._specification(kind, **options)
        files.write(target, files.rendered(drawn, target.suffix.lower()))
        return target

    def _specification(self, kind: str, /, *arguments: Any, **options: Any) -> Spec:
        if kind not in KINDS:
            raise SqlirtError(f"There is no plot {kind!r}. Use one of {listed(KINDS, 20)}.")
        if not self._version.record.dims and kind not in ("class_shares", "class_profiles"):
            raise Unsuited(
                "Latent classes have no ideal points. Plot class_shares or class_profiles, or "
                "plot class_scores of a model that has a scale."
            )
        if self._version.record.is_mixture and kind in _OF_ONE_TYPE:
            raise Unsuited(f"{kind} is not built for types. Plot class_scores or class_profiles.")
        if self._version.record.occurrence and kind in ("curves", "vote_count", "item_pairs"):
            raise Unsuited(
                f"{kind} is not built for follows or counts. Plot positions or popularity."
            )
        known = [*inspect.signature(KINDS[kind]).parameters, "width"][1:]
        if unknown := [name for name in options if name not in known]:
            raise SqlirtError(f"{kind} has no option {listed(unknown)}. It takes {listed(known)}.")
        width = whole_number("width", options.pop("width", WIDTH), 300, 4000)
        return specification(KINDS[kind](Source(self._version), *arguments, **options), width)

    def __repr__(self) -> str:
        return f"Plots of version {self._version.record.number}: {', '.join(KINDS)}"
