"""A flag for each setting of `Votes`, `Model`, the methods and `Policy`, made from its field."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from typer import Option

from sqlirt.errors import SqlirtError
from sqlirt.spec import METHODS, Auto, Model, Policy, Votes, parsers
from sqlirt.spec.settings import Parser, Setting, settings_of

Command = TypeVar("Command", bound=Callable[..., None])

_SCALARS = {bool, int, float, str}


def _method_panels() -> dict[str, dict[str, Setting]]:
    """The settings that all methods share, then the others under the methods that take them."""
    choice = Setting("method", (str,), Auto.name, "How to fit.", "METHOD", METHODS, None, ())
    panels = {"Method": {"method": choice}}
    by_method = {kind.__name__: settings_of(kind) for kind in METHODS.values()}
    for settings in by_method.values():
        for name, setting in settings.items():
            takers = [method for method in by_method if name in by_method[method]]
            title = "Method" if len(takers) == len(by_method) else " and ".join(takers)
            panels.setdefault(title, {}).setdefault(name, setting)
    return panels


VOTES, MODEL, POLICY = settings_of(Votes), settings_of(Model), settings_of(Policy)
PANELS = {"Votes": VOTES, "Model": MODEL, **_method_panels(), "Refresh policy": POLICY}
ALL = {name: setting for panel in PANELS.values() for name, setting in panel.items()}


def with_flags(panels: Mapping[str, Mapping[str, Setting]]) -> Callable[[Command], Command]:
    """Show Typer these flags in place of a command's `**flags`."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters.values()
        added = [_parameter(entry, title) for title in panels for entry in panels[title].values()]
        named = [p.replace(kind=p.KEYWORD_ONLY) for p in own if p.kind is not p.VAR_KEYWORD]
        command.__signature__ = inspect.Signature([*named, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in (*named, *added)}
        return command

    return decorate


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for the flags that the user typed."""
    keywords = {}
    for name, value in flags.items():
        if value is None or value == []:
            continue
        try:
            keywords[name] = parser(value) if (parser := _parser(ALL[name])) else value
        except SqlirtError as error:
            raise SqlirtError(f"{_spelt(name)}: {error}") from error
    return keywords


def unset(texts: list[str] | None) -> dict[str, None]:
    return {str(key).replace("-", "_"): None for key in parsers.listing(texts or [])}


def _parser(setting: Setting) -> Parser | None:
    """None where Typer itself reads the value."""
    if setting.parser:
        return setting.parser
    if not _SCALARS.issuperset(setting.types):
        return parsers.listing
    return parsers.last_number_or_text if len(setting.types) > 1 else None


def _spelt(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parameter(setting: Setting, panel: str) -> inspect.Parameter:
    name = setting.name
    kind = list[str] if _parser(setting) else setting.types[0]
    spellings = [_spelt(name), *map(_spelt, setting.also)]
    metavar = setting.metavar or ("N" if kind is int else name.upper())
    if kind is bool:
        spellings = [f"{_spelt(name)}/{_spelt(f'no_{name}')}"]
    option = Option(
        *spellings,
        metavar=None if kind is bool else metavar,
        help=setting.description,
        rich_help_panel=panel,
    )
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
