"""A frame in memory as a source."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from sqlirt.data import Dataset
from sqlirt.errors import SqlirtError
from sqlirt.ingest.encode import columns
from sqlirt.ingest.encode.assembly import Reading, assemble
from sqlirt.ingest.encode.combinations import MOST_LINES
from sqlirt.ingest.encode.source import Header, Roles, Source
from sqlirt.ingest.sources.frame.convert import long_frame
from sqlirt.spec import Model, Votes

_NEED_SQL = ("source", "where", "subjects", "items")
_STREAMED_BATCH = 500_000  # votes


def read_frame(data: object, model: Model, keywords: Mapping[str, Any], **reading: Any) -> Dataset:
    """`keywords` are those of `Votes`, and `reading` those of `Reading`."""
    if needs_sql := [name for name in _NEED_SQL if keywords.get(name)]:
        raise SqlirtError(
            f"{needs_sql[0]} needs a database. Filter or join the frame first, or use Store.fit."
        )
    frame = long_frame(data, absent_is_zero=bool(model.occurrence))
    votes = Votes.from_dict({**keywords, "source": "frame"})
    votes = columns.with_roles_by_name(votes, frame.columns, keywords)
    how = Reading(**reading)
    # The frame is in memory already, and one batch needs no merge, but its codes take memory too.
    batch = _STREAMED_BATCH if how.slices_to else MOST_LINES
    return assemble(_source(frame, votes, model, batch), votes, model, how)


def _source(frame: pl.DataFrame, votes: Votes, model: Model, batch: int) -> Source:
    names, items = frame.columns, []
    term = columns.term_column(votes, model, names)
    columns.check_value_labels(votes, names)
    if votes.wide:
        layout = columns.wide_layout(votes, model, names)
        if layout.is_numbered:
            frame = frame.with_row_index("subject", offset=1)
        names, items = [*columns.long_names(votes, model, term), *frame.columns], layout.items
    roles = Roles.of(votes, model, term, Header(names, "the votes"))
    return Source(roles, frame.iter_slices(max(batch // max(len(items), 1), 1)), items)
