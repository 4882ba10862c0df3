"""A load against what its source holds already."""

from dataclasses import replace
from typing import Any

from sqlirt.data.delivery import Delivery, Source
from sqlirt.errors import SqlirtError, listed
from sqlirt.ingest.files.unpack import stem_of
from sqlirt.ingest.formats import other


def following(
    delivery: Delivery, before: Source | None, positive: Any, replacing: bool
) -> Delivery:
    """Check a delivery against what its source holds, and carry over what it does not restate."""
    source = replace(delivery.source, positive=positive)
    if before is None:
        return replace(delivery, source=source)
    if before.format != source.format:
        raise SqlirtError(
            f"The source {before.name!r} is of the format {before.format}, and "
            f"{listed(source.files)} of the format {source.format}. Name another with --source."
        )
    if replacing:
        return replace(delivery, source=source)
    source = replace(source, positive=positive or before.positive)
    if source.format == other.FORMAT:
        _check_same_files(before, source)
        _check_same_codes(before, source)
    else:
        # Tonight's votes come without the file of party names.
        known = before.value_labels
        labels = {name: known.get(name, {}) | texts for name, texts in source.value_labels.items()}
        source = replace(source, value_labels=labels)
    return replace(delivery, source=source)


def _check_same_files(before: Source, source: Source) -> None:
    stems = [other.table_name(stem_of(label)) for label in source.files]
    lost = [label for label in before.files if other.table_name(stem_of(label)) not in stems]
    if lost or len(source.files) < len(before.files):
        raise SqlirtError(
            f"The source {before.name!r} holds the rows of {listed(before.files)}, some of which "
            "this load would remove. Give all of its files again, or add --replace."
        )


def _check_same_codes(before: Source, source: Source) -> None:
    """A model keeps the codes that it was fitted with, so a refresh would misread new ones."""
    for column, texts in source.value_labels.items():
        earlier = before.value_labels.get(column, {})
        for code, text in texts.items():
            if earlier.get(code) != text and text in earlier.values():
                raise SqlirtError(
                    f"{text!r} in the column {column!r} has the code {code} now, and had another "
                    f"in the source {before.name!r}. Load with --replace and the whole mapping, "
                    "then fit each of its models again with --source."
                )
