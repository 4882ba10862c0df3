"""The one reader of dates. It gives every reading that fits a whole column, and guesses none."""

from datetime import date

import polars as pl

_YEAR = r"(1[7-9]|2[01])\d\d"
_WORD = "[a-z]{3,9}"
_SHORTEST_DATE = 100_000  # as a number: 202201 is a month

# The shape of a day, once its parts are set apart by single spaces, and its format. Where the
# format has no day, the text is read with a 1 before it.
_DAYS = (
    (r"\d{4} \d\d? \d\d?", "%Y %m %d"),
    (rf"{_YEAR}\d{{4}}", "%Y%m%d"),
    (r"\d\d? \d\d? \d{4}", "%m %d %Y"),
    (r"\d\d? \d\d? \d{4}", "%d %m %Y"),
    (r"\d\d? \d\d? \d\d", "%m %d %y"),
    (r"\d\d? \d\d? \d\d", "%d %m %y"),
    (rf"\d\d? {_WORD} \d{{4}}", "%d %B %Y"),
    (rf"\d\d? {_WORD} \d\d", "%d %B %y"),
    (rf"{_WORD} \d\d? \d{{4}}", "%B %d %Y"),
    (rf"{_WORD} \d\d? \d\d", "%B %d %y"),
    (rf"\d{{4}} {_WORD} \d\d?", "%Y %B %d"),
)
_MONTHS = (
    (rf"{_YEAR}\d\d", "%Y%m"),
    (r"\d\d? \d{4}", "%m %Y"),
    (rf"{_WORD} \d{{4}}", "%B %Y"),
    (rf"\d{{4}} {_WORD}", "%Y %B"),
)
_CLOCK = (
    r"[ t,]+(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?$"
)


def read_dates(texts: pl.Series, with_months: bool = False) -> list[pl.Series]:
    """The distinct readings as instants: two for 1/2/2024, of which the month first comes first.

    `texts` holds no null. `with_months` also takes a month, such as Jan 2024, for its first day.
    """
    texts = texts.str.strip_chars().str.to_lowercase()
    days = (
        texts.str.replace(_CLOCK, "")
        .str.replace_all(r"(\d)(?:st|nd|rd|th)\b", "$1")
        .str.replace_all(r"[a-z]+", " $0 ")
        .str.replace_all(r"[-/.,\s]+", " ")
        .str.replace(" sept ", " sep ", literal=True)
        .str.strip_chars()
    )
    attempts = [(shape, "", form) for shape, form in _DAYS]
    attempts += [(shape, "1 ", f"%d {form}") for shape, form in _MONTHS if with_months]
    readings: list[pl.Series] = []
    for shape, first_day, form in attempts:
        if all(part.str.contains(f"^{shape}$").all() for part in (days[:1], days)):
            dates = (first_day + days).str.to_date(form, strict=False)
            if "%y" in form:  # 1/9/46 is in 1946, as no vote lies years ahead
                dates = dates.dt.offset_by("-100y").zip_with(
                    dates.dt.year() > date.today().year + 1, dates
                )
            if not dates.has_nulls() and not any(dates.equals(other) for other in readings):
                readings.append(dates)
    if not readings:
        return []
    clock = _time_of_day(texts)
    return [dates.cast(pl.Datetime("us")) + clock for dates in readings]


def elapse_by_difference(terms: pl.Series) -> bool:
    """Whether distinct terms, cast to integers, are all numbers, and no dates such as 20220115."""
    if terms.has_nulls() or terms.n_unique() < len(terms):
        return False
    is_long = len(terms) and (terms >= _SHORTEST_DATE).all()
    return not (is_long and read_dates(terms.cast(pl.String), with_months=True))


def _time_of_day(texts: pl.Series) -> pl.Series:
    """In UTC, where the text gives a zone."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half")
    hour = pl.coalesce(number("hour") % 12 + 12 * (half == "pm"), number("hour"))
    zone = number("zone_hour") * 60 + number("zone_minute")
    zone = pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone)
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("second")
    parts = texts.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select((seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))).to_series()
