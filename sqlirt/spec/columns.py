"""The columns that the keywords of `Votes` refer to."""

from collections.abc import Mapping
from typing import Any

_SETTINGS = (
    *("subject", "item", "response", "term", "weight", "latest"),
    *("name", "party", "ideology", "attributes", "item_attributes", "drop_items"),
)


def named_columns(keywords: Mapping[str, Any]) -> list[str]:
    """Those given by name, so neither the items of a wide table nor the columns in `where`."""
    given = (keywords.get(setting) or [] for setting in _SETTINGS)
    return [name for names in given for name in ([names] if isinstance(names, str) else names)]
