"""Reads a column that is used as a number, in the spellings of spreadsheets."""

import polars as pl

_COMMA_GROUPS = r"^[-+]?[1-9]\d{0,2}(,\d{3})*(\.\d+)?$"
_POINT_GROUPS = r"^[-+]?[1-9]\d{0,2}(\.\d{3})*(,\d+)?$"
_SPACE_OR_APOSTROPHE = "[ '\u2019]"  # as in French and in Swiss numbers
_SPACED_GROUPS = rf"^[-+]?[1-9]\d{{0,2}}({_SPACE_OR_APOSTROPHE}\d{{3}})+([.,]\d+)?$"


def read_numbers(texts: pl.Series) -> pl.Series:
    """Null stands for what is no number, and for 1,234 where nothing says what the comma is."""
    texts = texts.str.normalize("NFKC").str.replace("\u2212", "-", literal=True).str.strip_chars()
    texts = texts.str.replace_all(_SPACE_OR_APOSTROPHE, "").zip_with(
        texts.str.contains(_SPACED_GROUPS).fill_null(False), texts
    )
    with_comma = texts.filter(texts.str.contains(",", literal=True))
    if len(with_comma):
        with_point = texts.filter(texts.str.contains(".", literal=True))
        if not with_comma.str.contains(_COMMA_GROUPS).all():
            if with_point.str.contains(_POINT_GROUPS).all():
                texts = texts.str.replace_all(".", "", literal=True)
            texts = texts.str.replace(",", ".", literal=True)
        elif not with_point.str.contains(_POINT_GROUPS).all():
            texts = texts.str.replace_all(",", "", literal=True)
    return texts.cast(pl.Float64, strict=False).fill_nan(None)
