"""The registry as SQL. The files of `sql/macros` have a marker in the place of each part."""

from sqlirt.likelihoods import EXTRAS, LIKELIHOODS, LINKS, OCCURRENCES

# The columns that each further parameter has in a table of items, and what they hold.
SUFFIXES = {"": "mean", "_sd": "sd", "_lower": "lower", "_upper": "upper"}


def extra_columns() -> dict[str, tuple[str, str]]:
    """By column: the parameter, and the summary of it."""
    return {name + suffix: (name, part) for name in EXTRAS for suffix, part in SUFFIXES.items()}


def extra_meanings() -> dict[str, str]:
    summaries = {
        "mean": "{text} NULL under a likelihood that lacks it.",
        "sd": "The posterior SD of {name}.",
        "lower": "The lower bound of the 95% interval of {name}.",
        "upper": "The upper bound of the 95% interval of {name}.",
    }
    return {
        column: summaries[part].format(name=name, text=EXTRAS[name].description)
        for column, (name, part) in extra_columns().items()
    }


def filled_in(source: str) -> str:
    arms = (f"WHEN '{name}' THEN {kind.sql}" for name, kind in LIKELIHOODS.items())
    columns = (
        f", any_value(x.{part}) FILTER (x.name = '{name}') AS {column}"
        for column, (name, part) in extra_columns().items()
    )
    parts = {
        "{each_likelihood}": " ".join(arms),
        "{each_cumulant}": " ".join(
            f"WHEN '{n}' THEN {k.cumulant_sql}" for n, k in OCCURRENCES.items()
        ),
        "{each_mean}": " ".join(f"WHEN '{n}' THEN {k.mean_sql}" for n, k in OCCURRENCES.items()),
        "{likelihoods}": str(list(LIKELIHOODS)),
        "{bent}": str([name for name, kind in LIKELIHOODS.items() if kind(LINKS["logit"]).bends]),
        "{occurrences}": str(list(OCCURRENCES)),
        "{links}": str(list(LINKS)),
        "{extra_columns}": "".join(columns),
        "{no_extra_columns}": "".join(f", NULL::DOUBLE AS {column}" for column in extra_columns()),
    }
    for marker, text in parts.items():
        source = source.replace(marker, text)
    return source
