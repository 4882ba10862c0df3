"""The ways to compute a posterior, and their settings."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from sqlirt.errors import SqlirtError
from sqlirt.spec import parsers
from sqlirt.spec.resources import Resources
from sqlirt.spec.settings import setting
from sqlirt.spec.values import from_keywords, one_of, positive_number, whole_number

_SEED = "Fixes the result of any sampling."
_THREADS = "By default, the cores available."


@dataclass(frozen=True, kw_only=True)
class _Sweeping:
    """The settings of expectation propagation, which can stream its votes."""

    name: ClassVar[str]

    threads: int | None = setting(None, _THREADS)
    tolerance: float = setting(0.005, "Stop this near the answer, in posterior SDs.", "SDS")
    max_sweeps: int = setting(2000, "The most passes over the votes.")
    memory_limit: int | str | None = setting(
        None, "Stream from disk within this, as in 2GB.", "SIZE"
    )
    cluster: Any = setting(
        None, "A Dask scheduler. It is not stored.", "ADDRESS", parser=parsers.last
    )

    def __post_init__(self) -> None:
        positive_number("tolerance", self.tolerance)
        whole_number("max_sweeps", self.max_sweeps, 1)
        Resources.of(self.threads, self.memory_limit, self.cluster)

    @property
    def resources(self) -> Resources:
        return Resources.of(self.threads, self.memory_limit, self.cluster)

    def to_dict(self) -> dict[str, Any]:
        # A cluster belongs to one run, and its address may hold a secret.
        kept = (field.name for field in fields(self) if field.name != "cluster")
        return {"method": self.name} | {name: getattr(self, name) for name in kept}


@dataclass(frozen=True, kw_only=True)
class EM(_Sweeping):
    """Fast, deterministic posterior means, SDs and intervals, by expectation propagation.

    `tolerance` is the distance still to go, in posterior SDs, at which sweeps stop.
    `memory_limit` is bytes, or text such as "1.5GB". `cluster` is a Dask client or address.
    """

    name = "em"


@dataclass(frozen=True, kw_only=True)
class Auto(_Sweeping):
    """EM where its approximation holds on these votes, and sampling where it does not.

    It takes the settings of `EM`, and the `seed` of any sampling.
    """

    name = "auto"

    seed: int = setting(0, _SEED)

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("seed", self.seed, 0)


@dataclass(frozen=True)
class Gibbs:
    """The full posterior, by Markov chains.

    Each chain takes `warmup` sweeps, keeps `draws`, and goes on, up to `max_draws` sweeps, until
    every parameter has an R-hat of at most `max_rhat` and an ESS of at least `min_ess`.
    """

    name: ClassVar[str] = "gibbs"

    chains: int = setting(4, "The number of chains.")
    draws: int = setting(1000, "Draws to keep from each chain.")
    warmup: int = setting(200, "Sweeps before the first draw.")
    seed: int = setting(0, _SEED)
    threads: int | None = setting(None, _THREADS)
    min_ess: float = setting(400, "Sample on until every ESS is at least this.", "N")
    max_rhat: float = setting(1.01, "Sample on until every R-hat is at most this.", "R")
    max_draws: int | None = setting(None, "The most sweeps of each chain.")

    def __post_init__(self) -> None:
        whole_number("chains", self.chains, 1, 256)
        whole_number("draws", self.draws, 8)
        whole_number("warmup", self.warmup, 0)
        whole_number("seed", self.seed, 0)
        Resources.of(self.threads)
        positive_number("min_ess", self.min_ess)
        if positive_number("max_rhat", self.max_rhat) <= 1:
            raise SqlirtError(f"max_rhat is {self.max_rhat}. Give a number above 1, such as 1.01.")
        if self.max_draws is not None:
            whole_number("max_draws", self.max_draws, self.draws)

    @property
    def resources(self) -> Resources:
        return Resources.of(self.threads)

    @property
    def draw_cap(self) -> int:
        return self.max_draws or max(100_000, self.draws)

    def to_dict(self) -> dict[str, Any]:
        return {"method": self.name} | {f.name: getattr(self, f.name) for f in fields(self)}


Method = Auto | EM | Gibbs
METHODS: dict[str, type[Method]] = {kind.name: kind for kind in (Auto, EM, Gibbs)}


def method_from_dict(keywords: Mapping[str, Any]) -> Method:
    settings = dict(keywords)
    name = str(settings.pop("method", Auto.name)).lower()
    one_of("method", name, tuple(METHODS))
    return from_keywords(METHODS[name], settings)
