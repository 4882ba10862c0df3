"""A flag for each setting of `Votes`, `Model`, the methods and `Policy`, made from its field."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from sqlirt.cli.help import option
from sqlirt.cli.options import Decorator, together
from sqlirt.errors import SqlirtError
from sqlirt.spec import METHODS, Auto, Model, Policy, Votes, parsers
from sqlirt.spec.settings import Parser, Setting, settings_of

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


def with_flags(panels: Mapping[str, Mapping[str, Setting]]) -> Decorator:
    return together(*(_flag(entry, title) for title in panels for entry in panels[title].values()))


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for those of these flags that are settings, and that the user typed."""
    keywords = {}
    for name, value in flags.items():
        if name not in ALL or value is None or value == ():
            continue
        try:
            keywords[name] = parser(list(value)) if (parser := _parser(ALL[name])) else value
        except SqlirtError as error:
            raise SqlirtError(f"{_spelt(name)}: {error}") from error
    return keywords


def unset(texts: Sequence[str]) -> dict[str, None]:
    return {str(key).replace("-", "_"): None for key in parsers.listing(list(texts))}


def _parser(setting: Setting) -> Parser | None:
    """None where Click itself reads the value."""
    if setting.parser:
        return setting.parser
    if not _SCALARS.issuperset(setting.types):
        return parsers.listing
    return parsers.last_number_or_text if len(setting.types) > 1 else None


def _spelt(name: str) -> str:
    return "--" + name.replace("_", "-")


def _flag(setting: Setting, panel: str) -> Decorator:
    name, is_parsed = setting.name, bool(_parser(setting))
    kind = str if is_parsed else setting.types[0]
    shown = partial(option, help=setting.description, section=panel)
    if kind is bool:
        return shown(f"{_spelt(name)}/{_spelt(f'no_{name}')}", name, default=None)
    metavar = setting.metavar or ("N" if kind is int else name.upper())
    spellings = map(_spelt, (name, *setting.also))
    return shown(*spellings, name, type=kind, multiple=is_parsed, metavar=metavar)
