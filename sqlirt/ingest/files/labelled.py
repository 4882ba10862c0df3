"""Stata and SPSS files, with their value labels and SPSS's user-missing codes."""

import io
import re
from functools import partial

import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.ingest.files.libraries import damaged, reader_for
from sqlirt.ingest.files.sheet import Reader, ReadOptions, Sheet, check_names, check_shape
from sqlirt.ingest.files.unpack import File
from sqlirt.spec.values import key_text


def _read(kind: str, file: File, options: ReadOptions) -> Sheet:
    pyreadstat = reader_for("pyreadstat", file, kind)
    # Stata's missing codes, .a to .z, are no numbers, so they cannot stay in a column of numbers.
    read = (
        partial(pyreadstat.read_sav, user_missing=True) if kind == "SPSS" else pyreadstat.read_dta
    )
    read = partial(read, encoding=options.encoding)
    with damaged(file, kind, pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError):
        try:
            _, about = read(io.BytesIO(file.data), metadataonly=True, output_format="dict")
            check_shape(file.label, about.number_rows or 0, about.number_columns)
            check_names(file.label, about.column_names)
            frame, about = read(io.BytesIO(file.data), output_format="polars")
        except (UnicodeError, pyreadstat.ReadstatError) as error:
            if not (isinstance(error, UnicodeError) or re.search("encoding|character", str(error))):
                raise
            raise SqlirtError(
                f"The texts of {file.label} cannot be read ({error}). "
                "Name their encoding, as in --encoding cp1251."
            ) from error
    # These formats cannot leave a text out, only make it empty.
    frame = frame.with_columns(
        pl.col(pl.String).str.strip_chars().replace("", None), pl.col(pl.Null).cast(pl.String)
    )
    labels = about.variable_value_labels
    user_missing = {
        column: codes
        for column, ranges in about.missing_ranges.items()
        if (codes := _codes_within(ranges, frame[column], list(labels.get(column, ()))))
    }
    return Sheet(
        file.label,
        frame,
        value_labels={
            column: {key_text(code): texts[code] for code in sorted(texts, key=_code_order)}
            for column, texts in labels.items()
        },
        column_comments={name: text for name, text in about.column_names_to_labels.items() if text},
        mapping={"user_missing": user_missing} if user_missing else {},
    )


def _codes_within(ranges: list[dict], values: pl.Series, labelled: list[float | str]) -> list[str]:
    """The codes that are declared singly, labelled or in use."""
    codes = {span["lo"] for span in ranges if span["lo"] == span["hi"]}
    if values.dtype.is_numeric():
        known = [*values.drop_nulls().unique(), *labelled]
        codes |= {code for code in known for span in ranges if span["lo"] <= code <= span["hi"]}
    return [key_text(code) for code in sorted(codes, key=_code_order)]


def _code_order(code: float | str) -> tuple[bool, float | str]:
    """Stata's missing codes are letters among numbers."""
    return isinstance(code, str), code


_STATA_START = re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01")

STATA = Reader(_STATA_START.match, partial(_read, "Stata"), ["encoding"])
SPSS = Reader(re.compile(rb"\$FL[23]").match, partial(_read, "SPSS"), ["encoding"])
