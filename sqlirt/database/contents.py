"""What a table of versions holds, told by its columns, so that a new table needs no entry here."""

from collections.abc import Set


def is_personal(columns: Set[str]) -> bool:
    """Each line is about one ideal point."""
    return "point" in columns


def is_for_refits(columns: Set[str]) -> bool:
    """Votes, the engine's state and the items' draws: only checks and later fits read them."""
    is_by_item = "item_index" in columns and not columns.isdisjoint({"point", "draw"})
    return is_by_item or not columns.isdisjoint({"answer", "base", "state"})


def is_bulk(columns: Set[str]) -> bool:
    """Those, and all draws but the few of whole terms."""
    has_draws = not columns.isdisjoint({"draw", "steps"})
    return is_for_refits(columns) or (has_draws and "term_order" not in columns)


def is_working_state(columns: Set[str]) -> bool:
    """The engine's state, and the draws of items and hyperparameters: no macro needs them."""
    return "state" in columns or (
        "draw" in columns and not columns.isdisjoint({"item_index", "position"})
    )
