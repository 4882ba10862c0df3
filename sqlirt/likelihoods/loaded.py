"""The likelihoods of `NAMES` and `OCCURRENCE_NAMES`, loaded."""

from importlib import import_module

from sqlirt.errors import SqlirtError, listed
from sqlirt.likelihoods import NAMES, OCCURRENCE_NAMES
from sqlirt.likelihoods.links import LINKS, Link
from sqlirt.likelihoods.occurrence import Occurrence
from sqlirt.likelihoods.protocol import Block, Likelihood

__all__ = [
    "EXTRAS",
    "LIKELIHOODS",
    "LINKS",
    "OCCURRENCES",
    "Block",
    "Likelihood",
    "Link",
    "Occurrence",
    "likelihood_of",
]

LIKELIHOODS: dict[str, type[Likelihood]] = {
    name: import_module(f"{__package__}.{name}").LIKELIHOOD for name in NAMES
}

OCCURRENCES: dict[str, Occurrence] = {
    name: import_module(f"{__package__}.{name}").LIKELIHOOD() for name in OCCURRENCE_NAMES
}

# Every further parameter that an item can have. Tables of items have columns for them all.
EXTRAS = {block.name: block for kind in LIKELIHOODS.values() for block in kind.extras}
EXTRAS |= {block.name: block for kind in OCCURRENCES.values() for block in kind.extras}


def likelihood_of(name: str, link: str) -> Likelihood:
    if name not in LIKELIHOODS or link not in LINKS:
        raise SqlirtError(
            f"There is no likelihood {name!r} with the link {link!r}. Use one of "
            f"{listed(LIKELIHOODS)} with one of {listed(LINKS)}, or upgrade sqlirt."
        )
    return LIKELIHOODS[name](LINKS[link])
