"""Calls every macro on a version whose votes have terms and parties, beside a table `wave`."""

import polars as pl

CALLS = {
    "trajectory": [1], "compare": [1, 2], "scores_by": ["party"], "score_new": ["wave"],
    "difference": ["term", 2, 1], "help": None,
    # These read what a check has stored.
    "compare_held_out": None, "held_out": None, "dimension_gain": None, "item_pairs": None,
    "dif": None, "ends_against_middle": None,
    # These need a model with classes.
    "classes": None, "class_items": None, "memberships": None, "classes_by": None,
    "scores_by_class": None, "classify_new": None, "information_criteria": None, "class_gain": None,
}  # fmt: skip
MAY_BE_EMPTY = {"dropped", "changed_votes", "hyperparameters", "coefficients"}


def check_every_macro(store, version):
    macros = store.sql(
        "SELECT DISTINCT function_name FROM duckdb_functions() WHERE schema_name = 'irt' "
        "AND function_type = 'table_macro' AND function_name[1] BETWEEN 'a' AND 'z'"
    )["function_name"]
    assert len(macros) > 30
    for macro in macros:
        if (arguments := CALLS.get(macro, [])) is not None:
            table = version.call(macro, *arguments, **({"since": 1} if "change" in macro else {}))
            assert len(table) or macro in MAY_BE_EMPTY, macro
            numbers = table.select(pl.selectors.float().is_finite().all())
            assert all(numbers.row(0) if numbers.width else []), (macro, numbers)
