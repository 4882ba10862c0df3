"""A flag for each keyword of `Votes`, `Model`, the methods and `Policy`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from typer import Option

from sqlirt.cli import keywords as parse
from sqlirt.errors import SqlirtError

Command = TypeVar("Command", bound=Callable[..., None])


@dataclass(frozen=True)
class Flag:
    """`kind` is the type that Typer reads. A list is a flag that may be given again."""

    metavar: str | None
    help: str
    kind: Any = str
    parser: Callable[[Any], Any] | None = None


def _many(metavar: str, help: str, parser: parse.Parser = parse.listing) -> Flag:
    return Flag(metavar, help, list[str], parser)


_number_each = parse.one_or_each(parse.number_or_text)

VOTES = {
    "source": Flag("TABLE", "A table, view, SELECT or loaded source. By default, votes."),
    "subject": _many("COLUMNS", "The key of a subject. By default, subject."),
    "item": _many("COLUMNS", "The key of an item. By default, item."),
    "response": Flag("COLUMN", "The response. By default, response."),
    "wide": _many("COLUMNS", "The items of a table with one row a subject; patterns like 'q*'."),
    "where": Flag("SQL", "A condition that picks the votes."),
    "yes": _many("CODES", "The codes for yes, as in 1,2,3."),
    "no": _many("CODES", "The codes for no."),
    "missing": _many("CODES", "The codes for no response."),
    "levels": _many("CODES", "Ordered codes, lowest first: 1,2,3, or ITEM=1,2,3.", parse.levels),
    "term": Flag("COLUMN", "The period."),
    "weight": Flag("COLUMN", "A survey weight."),
    "latest": Flag("COLUMN", "Its highest value settles repeated votes."),
    "subjects": Flag("TABLE", "A table of subjects, joined on the key."),
    "items": Flag("TABLE", "A table of items, joined on the key."),
    "name": Flag("COLUMN", "A subject's name."),
    "party": Flag("COLUMN", "A subject's party."),
    "ideology": Flag("COLUMN", "A subject's ideology label."),
    "attributes": _many("COLUMNS", "More labels of subjects to store."),
    "item_attributes": _many("COLUMNS", "Labels of items to store."),
    "value_labels": _many("LABEL", "A code's text, as in pid3:1=Democrat.", parse.value_labels),
    "min_bridges": Flag("N", "The fewest ties that put two groups on one scale.", int),
}

MODEL = {
    "link": Flag("LINK", "probit (the default) or logit."),
    "parameters": Flag("N", "2 (the default), or 1 for one slope shared by all items.", int),
    "item_sd": Flag("SD", "A fixed prior SD of items, or pooled.", str, parse.number_or_text),
    "positive": _many("KEY=VALUE", "Who is on the positive side: party=200.", parse.selectors),
    "signs": _many("SIGNS", "Known signs of slopes: ITEM=1, ITEM=-1, or 1 for all.", _number_each),
    "scale": Flag("SCALE", "standard (the default) or prior."),
    "subject_priors": _many(
        "PRIOR", "A mean and a variance, as in Black=-2,0.1.", parse.one_or_each(parse.numbers)
    ),
    "keep_unanimous": Flag(None, "Fit unanimous items. By default, those with few votes.", bool),
    "dims": Flag("N", "The number of dimensions.", int),
    "anchors": _many("KEY=VALUE", "Fixes one axis; once for each dimension.", parse.selectors),
    "walk_variance": _many("VARIANCE", "A number, SUBJECT=NUMBER, or learned.", _number_each),
    "covariates": _many("LABELS", "Labels that move the prior mean of theta.", parse.covariates),
}

METHOD = {
    "method": Flag("METHOD", "auto (the default), em or gibbs."),
    "threads": Flag("N", "By default, the cores available.", int),
    "seed": Flag("N", "Fixes the result of any sampling.", int),
}

EM = {
    "tolerance": Flag("SDS", "Stop this near the answer, in posterior SDs.", float),
    "max_sweeps": Flag("N", "The most passes over the votes.", int),
    "memory_limit": Flag(
        "SIZE", "Stream from disk within this, as in 2GB.", str, parse.number_or_text
    ),
    "cluster": Flag("ADDRESS", "A Dask scheduler. It is not stored."),
}

GIBBS = {
    "chains": Flag("N", "The number of chains.", int),
    "draws": Flag("N", "Draws to keep from each chain.", int),
    "warmup": Flag("N", "Sweeps before the first draw.", int),
    "min_ess": Flag("N", "Sample on until every ESS is at least this.", float),
    "max_rhat": Flag("R", "Sample on until every R-hat is at most this.", float),
    "max_draws": Flag("N", "The most sweeps of each chain.", int),
}

POLICY = {
    "max_shrink": Flag("SHARE", "Hold where any term shrinks by more than this.", float),
    "max_move": Flag("SDS", "A score jumps where it moves further than this.", float),
    "max_moved": Flag("SHARE", "Hold where more than this share of scores jump.", float),
    "max_unlabelled": Flag("SHARE", "Hold where more than this share lose a label.", float),
    "max_misfit": Flag("SHARE", "Hold where a new wave is this much less probable.", float),
    "assertions": Flag("SQL", "A query that must give true; repeat for more.", list[str]),
    "paused": Flag(None, "Leave the model out of a refresh of all models.", bool),
    "to_postgres": Flag(None, "Push it. By default, only if its votes come from there.", bool),
    "individuals": Flag(None, "Let single subjects out. By default, only public officials.", bool),
}

PANELS = {
    "Votes": VOTES,
    "Model": MODEL,
    "Method": METHOD,
    "EM and Auto": EM,
    "Gibbs": GIBBS,
    "Refresh policy": POLICY,
}
_ALSO_SPELT = {"source": ["--votes"], "assertions": ["--assert"]}
ALL = {name: flag for flags in PANELS.values() for name, flag in flags.items()}


def with_flags(panels: Mapping[str, Mapping[str, Flag]]) -> Callable[[Command], Command]:
    """Show Typer these flags in place of a command's `**flags`."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters.values()
        added = [_parameter(*entry, panel) for panel in panels for entry in panels[panel].items()]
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
            keywords[name] = parser(value) if (parser := ALL[name].parser) else value
        except SqlirtError as error:
            raise SqlirtError(f"{_spelt(name)}: {error}") from error
    return keywords


def _spelt(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parameter(name: str, flag: Flag, panel: str) -> inspect.Parameter:
    spellings = [_spelt(name), *_ALSO_SPELT.get(name, ())]
    if flag.kind is bool:
        spellings = [f"{_spelt(name)}/{_spelt(f'no_{name}')}"]
    option = Option(*spellings, metavar=flag.metavar, help=flag.help, rich_help_panel=panel)
    annotation = Annotated[flag.kind | None, option]  # type: ignore[name-defined]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
