"""What the two ends of a scale are called, where the data say so."""

import polars as pl

from sqlirt.outputs.plots.colours import DEMOCRAT, REPUBLICAN, Parties
from sqlirt.outputs.plots.source import Source

_WINGS = ("liberal", "conservative")
_CLEAR_GAP = 0.5  # SDs of the scores. Wings that are closer do not name the scale.


def poles(source: Source, dim: int = 1) -> tuple[str, str] | None:
    """The low end and the high one. The sign is a convention, so either may be the liberal."""
    words = source.words
    if words.sides and dim == 1:
        lean = source.value(f"SELECT avg(sign(beta)) FROM {source.own('item_estimates')}")
        return None if abs(lean) < 0.2 else _ordered(words.sides, lean)
    parties = Parties(source)
    if words.is_american and parties.is_american and dim == 1:
        wings = [pl.col("party") == parties.of(colour) for colour in (DEMOCRAT, REPUBLICAN)]
    else:
        label = pl.col("ideology").str.to_lowercase()
        wings = [label.str.contains(a) & ~label.str.contains(b) for a, b in (_WINGS, _WINGS[::-1])]
    cells = source.frame(
        "SELECT party, ideology, count(*) AS n, sum(theta) AS total, sum(theta * theta) AS squares "
        f"FROM {source.points(dim)} GROUP BY ALL",
        is_shown=False,
    )
    sides = [cells.filter(wing).select("n", "total").sum().row(0) for wing in wings]
    if min(n for n, _ in sides) < source.fewest:
        return None
    n, total, squares = cells.select("n", "total", "squares").sum().row(0)
    gap = sides[1][1] / sides[1][0] - sides[0][1] / sides[0][0]
    is_clear = gap**2 > _CLEAR_GAP**2 * (squares / n - (total / n) ** 2)
    return _ordered(_WINGS, gap) if is_clear else None


def _ordered(sides: tuple[str, str], lean: float) -> tuple[str, str]:
    return sides if lean > 0 else (sides[1], sides[0])


def scale_title(source: Source, dim: int, what: str = "Ideal point") -> str:
    title = what + source.on(dim)
    ends = poles(source, dim)
    return f"{title} (higher is more {ends[1]})" if ends else title
