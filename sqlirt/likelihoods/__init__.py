"""The registry of likelihoods. Each is one module here, which names its class `LIKELIHOOD`.

All but their names load on first use, so that `sqlirt --help` imports no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

NAMES = ["cumulative", "guessing", "unfolding"]
LINK_NAMES = ["probit", "logit"]

# Those under which an absent pair is a zero, and not a missing response.
OCCURRENCE_NAMES = ["follows", "counts"]

if TYPE_CHECKING:
    from sqlirt.likelihoods.loaded import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        loaded = import_module(f"{__name__}.loaded")
        if name not in loaded.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(loaded, name)
