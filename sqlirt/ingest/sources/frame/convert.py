"""Turns the frames and matrices that Python users hold into Polars frames."""

import sys
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from sqlirt.errors import SqlirtError
from sqlirt.ingest.encode.keys import spell

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import sparray


def long_frame(data: object, absent_is_zero: bool = False) -> pl.DataFrame:
    """A frame as it is, or the observed cells of a matrix as `subject`, `item` and `response`.

    A matrix has a row for each subject and a column for each item, both numbered from 0. NaN,
    None, masked cells and those that a sparse matrix does not store are missing.
    """
    sparse = sys.modules.get("scipy.sparse")
    if isinstance(data, np.ndarray) and not data.dtype.names:
        return _from_dense(data)
    if sparse and sparse.issparse(data):
        return _from_sparse(data, absent_is_zero)
    return to_polars(data)


def to_polars(frame: object) -> pl.DataFrame:
    """A Polars, pandas or Arrow frame, or a dict of columns. Ordered categories become enums."""
    if isinstance(frame, pl.DataFrame):
        return frame
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        return _from_pandas(frame)
    is_records = isinstance(frame, np.ndarray) and frame.dtype.names
    if not (is_records or isinstance(frame, dict) or hasattr(frame, "__arrow_c_stream__")):
        raise SqlirtError(
            f"The votes are a {type(frame).__name__}. Give a Polars, pandas or Arrow frame, or a "
            "NumPy or SciPy matrix. Files are read by `load`, and tables by `Store.fit`."
        )
    try:
        return pl.DataFrame(frame)  # type: ignore[arg-type]
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise SqlirtError(f"The votes cannot be read as a frame: {error}") from error


def _from_pandas(frame: "pd.DataFrame") -> pl.DataFrame:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    elif frame.index.inferred_type == "string" and "subject" not in frame.columns:
        frame = frame.reset_index(names="subject")
    names = [str(name) for name in frame.columns]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise SqlirtError(f"The frame has several columns named {twice[0]!r}. Rename them.")
    columns = (frame.iloc[:, place].rename(None) for place in range(len(names)))
    return pl.DataFrame(dict(zip(names, map(_from_pandas_column, columns), strict=True)))


def _from_pandas_column(column: "pd.Series") -> pl.Series:
    if getattr(column.dtype, "ordered", False):
        order = spell(pl.Series(list(column.cat.categories), strict=False)).fill_null("")
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        return order.gather(codes).cast(pl.Enum(order.unique(maintain_order=True)))
    if column.dtype == object:
        # Such a column may mix numbers and texts.
        column = column.astype("string")
    return pl.Series(column)


def _from_dense(matrix: np.ndarray) -> pl.DataFrame:
    _check_shape(matrix.shape)
    cells = np.asarray(matrix)
    is_observed = ~np.ma.getmaskarray(matrix) & (cells == cells)
    if cells.dtype == object:
        is_observed &= np.not_equal(cells, np.array(None))
    subjects, items = np.nonzero(is_observed)
    responses = cells[is_observed]
    return _long(subjects, items, responses.astype(str) if cells.dtype == object else responses)


def _from_sparse(matrix: "sparray", absent_is_zero: bool) -> pl.DataFrame:
    _check_shape(matrix.shape)
    cells = matrix.tocoo()
    if cells.nnz and not absent_is_zero and (cells.data == 1).all():
        raise SqlirtError(
            "The sparse matrix stores only ones, and a cell that it does not store is missing. "
            "Store the zeros too, code no as -1, or pass matrix.toarray()."
        )
    return _long(cells.row, cells.col, cells.data)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise SqlirtError(
            f"The matrix has shape {shape}. Give a row for each subject and a column for each item."
        )


def _long(subjects: np.ndarray, items: np.ndarray, responses: np.ndarray) -> pl.DataFrame:
    keys = {"subject": subjects.astype(np.int32), "item": items.astype(np.int32)}
    return pl.DataFrame({**keys, "response": responses})
