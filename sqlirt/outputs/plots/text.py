"""Labels and numbers as they are printed."""

import re
import unicodedata

import polars as pl

FONT_SIZE = 12
LINE_HEIGHT = 14
MINUS = "\u2212"

# What XML cannot hold, and what would reverse the text after it.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(words: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", words)


def text_width(words: str, size: float = FONT_SIZE) -> float:
    """A generous guess in pixels, since the reader's font is unknown."""
    return size * sum(map(_letter_width, words))


def _letter_width(letter: str) -> float:
    if letter in "MWmw@%" or unicodedata.east_asian_width(letter) in "WF":
        return 1.0
    if letter in " iljtfI.,:;'()/":
        return 0.31
    if unicodedata.combining(letter):
        return 0.0
    return 0.74 if letter.isupper() else 0.57


def wrapped(words: str, room: float, size: float = FONT_SIZE, *, bold: bool = False) -> list[str]:
    """All of the text, in lines that fit `room`, which end at spaces and after hyphens.

    A word that is longer than a line is broken, as a sentence of Chinese or Japanese must be.
    """
    size *= 1.07 if bold else 1
    lines = [""]
    for word in re.findall(r" ?[^ ]+?(?:-(?=[^\W\d])|(?= |$))", " ".join(words.split())):
        if text_width(lines[-1] + word, size) <= room:
            lines[-1] += word
        elif text_width(word.lstrip(), size) <= room:
            lines.append(word.lstrip())
        else:
            for letter in word:
                if lines[-1] and text_width(lines[-1] + letter, size) > room:
                    lines.append("")
                lines[-1] += letter
    return [line.strip() for line in lines]


def decimal(value: float, places: int = 2) -> str:
    return f"{value:z,.{places}f}".replace("-", MINUS)


def chance(probability: float) -> str:
    """Draws cannot show that anything is certain."""
    if probability < 0.005:
        return "under 1%"
    return "over 99%" if probability > 0.995 else f"{probability:.0%}"


def fixed(column: str | pl.Expr) -> pl.Expr:
    """A number as text, to two decimals."""
    values = pl.col(column) if isinstance(column, str) else column
    rounded = values.cast(pl.Float64).round(2).cast(pl.Decimal(18, 2), strict=False)
    return rounded.cast(pl.String).str.replace("-", MINUS)


def whole(column: str) -> pl.Expr:
    """A count as text, with commas."""
    backwards = pl.col(column).cast(pl.Int64).cast(pl.String).str.reverse()
    return backwards.str.replace_all(r"(\d{3})\B", "${1},").str.reverse()


def between(lower: str = "lower", upper: str = "upper") -> pl.Expr:
    return pl.format("{} to {}", fixed(lower), fixed(upper))


def estimate(centre: str, gap: str = " ") -> pl.Expr:
    return pl.format("{}{}({})", fixed(centre), pl.lit(gap), between())


def percentage(centre: str, gap: str = " ") -> pl.Expr:
    """A share with its interval, in whole percent."""
    parts = [(100 * pl.col(name)).round().cast(pl.Int64) for name in (centre, "lower", "upper")]
    return pl.format("{}%{}({} to {})", parts[0], pl.lit(gap), *parts[1:])


def interval_tip(label: str, centre: str) -> pl.Expr:
    return pl.format("{}: {}", label, estimate(centre)).alias("tip")


def capital(words: str) -> str:
    return words[:1].upper() + words[1:]


def joined(parts: list[str]) -> str:
    """As a list in a sentence. Names such as "LEE, Mike" are parted by semicolons."""
    if len(parts) < 3:
        return " and ".join(parts)
    comma = "; " if any("," in part for part in parts) else ", "
    return f"{comma.join(parts[:-1])}{comma if ';' in comma else ' '}and {parts[-1]}"
