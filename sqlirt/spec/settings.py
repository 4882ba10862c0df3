"""A setting is a dataclass field that also carries its help, its choices and how it is typed.

Its Python keyword, its command-line flag and its TOML key all come from that one field.
"""

from collections.abc import Callable, Collection
from dataclasses import MISSING, dataclass, field, fields
from types import NoneType, UnionType
from typing import Any, get_args, get_type_hints

from sqlirt.spec.values import one_of

Parser = Callable[[list[str]], Any]


@dataclass(frozen=True)
class Setting:
    """`types` are those of the field's annotation, without None."""

    name: str
    types: tuple[Any, ...]
    default: Any
    help: str
    metavar: str | None
    choices: Collection[Any] | None
    parser: Parser | None
    also: tuple[str, ...]

    @property
    def description(self) -> str:
        """The help, followed by the choices and the default where the field has them."""
        sentences = [self.help]
        if self.choices is not None:
            sentences.append(f"One of {', '.join(map(str, self.choices))}.")
        if isinstance(self.default, str | int | float) and not isinstance(self.default, bool):
            sentences.append(f"By default, {self.default}.")
        return " ".join(sentences)


def setting(
    default: Any,
    help: str,
    metavar: str | None = None,
    *,
    choices: Collection[Any] | None = None,
    parser: Parser | None = None,
    also: tuple[str, ...] = (),
) -> Any:
    """A field of `Votes`, `Model`, a method or `Policy`. `default` may be `dataclasses.MISSING`.

    `choices` may be a registry, which is read on each use. `parser` makes the value from the texts
    of a flag that may be repeated. Without one, the annotation decides: a switch, a number, a text
    or else a list. `also` holds other spellings of the flag.
    """
    about = {"help": help, "metavar": metavar, "choices": choices, "parser": parser, "also": also}
    return field(default=default, metadata=about)


def settings_of(part: type) -> dict[str, Setting]:
    hints = get_type_hints(part)
    return {
        entry.name: Setting(
            entry.name,
            _alternatives(hints[entry.name]),
            None if entry.default is MISSING else entry.default,
            **entry.metadata,
        )
        for entry in fields(part)
    }


def check_choices(part: Any) -> None:
    for entry in fields(part):
        value, choices = getattr(part, entry.name), entry.metadata["choices"]
        if choices is not None and not (value is None and entry.default is None):
            one_of(entry.name, value, tuple(choices))


def _alternatives(hint: Any) -> tuple[Any, ...]:
    members = get_args(hint) if isinstance(hint, UnionType) else (hint,)
    return tuple(member for member in members if member is not NoneType)
