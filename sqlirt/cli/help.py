"""Help that lists a command's flags in sections, since `fit` has scores of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click


class _Option(click.Option):
    def __init__(self, *spellings: Any, section: str = "Options", **settings: Any) -> None:
        super().__init__(*spellings, **settings)
        self.section = section


class _Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for flag in self.get_params(ctx):
            if isinstance(flag, click.Option) and (line := flag.get_help_record(ctx)):
                sections.setdefault(getattr(flag, "section", "Options"), []).append(line)
        for title, lines in sections.items():
            with formatter.section(title):
                formatter.write_dl(lines)


option = partial(click.option, cls=_Option)


def command(function: Callable[..., None]) -> click.Command:
    """Left to itself, Click cuts the summary short in the list of commands."""
    summary = (function.__doc__ or "").partition("\n")[0]
    return click.command(cls=_Command, short_help=summary)(function)
