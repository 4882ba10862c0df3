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


def appended(delivery: Delivery, before: Source | None, positive: Any) -> Delivery:
    """Add a delivery's rows, files and value labels to those of its source."""
    source = delivery.source
    for kind in filter(None, (source, before)):
        if kind.format != other.FORMAT:
            raise SqlirtError(
                f"append is for long and wide files, and {source.name!r} is of the format "
                f"{kind.format}. A load of that replaces only its own older edition: leave out "
                "append."
            )
    if before is None:
        return following(delivery, None, positive, replacing=False)
    _check_same_codes(before, source)
    labelled = [(listed(each.files), each.value_labels) for each in (before, source)]
    files = tuple(dict.fromkeys((*before.files, *source.files)))
    source = replace(
        source,
        positive=positive or before.positive,
        value_labels=other.merged_value_labels(labelled),
        files=files,
    )
    stems = set(map(_stem, delivery.source.files))
    earlier_file = next((label for label in before.files if _stem(label) in stems), "")
    comment = other.comment_on(files)
    tables = [
        replace(table, comment=comment, is_appended=True, earlier_file=earlier_file)
        for table in delivery.tables
    ]
    return replace(delivery, source=source, tables=tables)


def _stem(label: str) -> str:
    return other.table_name(stem_of(label))


def _check_same_files(before: Source, source: Source) -> None:
    stems = set(map(_stem, source.files))
    lost = [label for label in before.files if _stem(label) not in stems]
    if lost or len(source.files) < len(before.files):
        raise SqlirtError(
            f"The source {before.name!r} holds the rows of {listed(before.files)}, some of which "
            "this load would remove. Give all of its files again, or add --append or --replace."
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
