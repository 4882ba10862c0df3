"""Tables and JSON on standard output. Users' text is never read as markup or terminal codes."""

import json
import math
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import click

# Control characters, and those that reverse the direction of the text after them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_GAP = "  "
_WIDEST_PADDING = 60


def visible(text: str) -> str:
    """Spell out what a terminal would act on, as in \\x1b."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(text: str = "", *, is_error: bool = False, bold: bool = False) -> None:
    lines = "\n".join(visible(line) for line in text.split("\n"))
    click.echo(click.style(lines, bold=True) if bold else lines, err=is_error)


def print_json(value: Any) -> None:
    click.echo(json.dumps(_for_json(value), indent=2, default=str))


def print_records(records: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    print_table(columns, [[record[name] for name in columns] for record in records])


def print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """No value is cut: columns that a terminal has no room for follow below, beside the first."""
    laid_out = [_column(name, [row[place] for row in rows]) for place, name in enumerate(columns)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else math.inf
    for number, block in enumerate(_blocks(laid_out, room)):
        header, *lines = (_GAP.join(cells).rstrip() for cells in zip(*block, strict=True))
        say("\n" * bool(number) + header, bold=True)
        click.echo("\n".join(lines))  # the cells are visible already


def _blocks(columns: list[list[str]], room: float) -> Iterator[list[list[str]]]:
    block = columns[:1]
    for column in columns[1:]:
        width = sum(len(cells[1] + _GAP) for cells in block) + len(column[1])
        if width > room and len(block) > 1:
            yield block
            block = columns[:1]
        block.append(column)
    if block:
        yield block


def _column(name: str, values: list[Any]) -> list[str]:
    """The header, a rule and the cells, padded to one width."""
    texts = [name, *map(_cell, values)]
    widths = list(map(len, texts))
    if not ((whole := "".join(texts)).isascii() and whole.isprintable()):
        from rich.cells import cell_len

        texts = list(map(visible, texts))
        widths = list(map(cell_len, texts))
    width = min(max(widths), _WIDEST_PADDING)
    is_numeric = not {int, float, Decimal}.isdisjoint(map(type, values))
    pad = str.rjust if is_numeric else str.ljust
    header, *cells = (
        pad(text, width + len(text) - own) for text, own in zip(texts, widths, strict=True)
    )
    return [header, "-" * width, *cells]


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if type(value) in (str, int):
        return str(value)
    if isinstance(value, float):
        return f"{value:.3f}" if value == 0 or 1e-3 <= abs(value) < 1e15 else f"{value:.1e}"
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def _for_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _for_json(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(entry) for entry in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value.isoformat() if isinstance(value, datetime) else value
