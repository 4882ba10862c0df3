"""What a refreshed version must pass before it is published."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sqlirt.data import Dataset, Posterior, Previous
from sqlirt.database.history import VersionRecord
from sqlirt.errors import SqlirtError
from sqlirt.spec.values import from_keywords, is_number, one_of, positive_number

# More votes move a score by about its old SD at most, so three SDs is no longer chance. The new
# SD must not count: where votes are garbled, the link stretches it along with the scores.
_CHANCE_IN_SDS = 3.0


@dataclass(frozen=True, kw_only=True)
class Policy:
    """How a model is refreshed.

    A version is held where the votes or the subjects fall by more than the share `max_shrink`, or
    where more than the share `max_moved` of the scores jump. A jump is beyond chance, and longer
    than `max_move` SDs of the published scores. A refresh of all models leaves out a `paused` one.
    `to_postgres` says whether it is pushed; by default it is where its votes come from PostgreSQL.
    """

    max_shrink: float = 0.2
    max_move: float = 0.5
    max_moved: float = 0.1
    paused: bool = False
    to_postgres: bool | None = None

    def __post_init__(self) -> None:
        for name in ("max_shrink", "max_moved"):
            share = getattr(self, name)
            if not is_number(share) or not 0 <= share <= 1:
                raise SqlirtError(
                    f"{name} is {share!r}. Give a share from 0 to 1; 1 lets all pass."
                )
            object.__setattr__(self, name, float(share))
        object.__setattr__(self, "max_move", positive_number("max_move", self.max_move))
        one_of("paused", self.paused, (False, True))
        one_of("to_postgres", self.to_postgres, (None, False, True))

    @property
    def thresholds(self) -> list[float]:
        return [self.max_shrink, self.max_move, self.max_moved]

    @property
    def inheritance(self) -> dict[str, Any]:
        """What a new member of a family takes from an older one."""
        return self.to_dict() | {"paused": False}

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, keywords: Mapping[str, Any]) -> "Policy":
        return from_keywords(cls, keywords)


def reason_to_hold(
    policy: Policy,
    dataset: Dataset,
    posterior: Posterior,
    published: VersionRecord | None,
    previous: Previous | None,
) -> str | None:
    """Every gate that the fit fails, in sentences. `published` is the version that it follows."""
    reasons = [] if posterior.converged else [posterior.convergence]
    if published is not None:
        reasons += _shrinkage(policy, dataset, published)
        reasons += _movement(policy, posterior, published, previous)
    return " ".join(reasons) or None


def _shrinkage(policy: Policy, dataset: Dataset, published: VersionRecord) -> list[str]:
    counts = {
        "votes": (published.n_votes, int(dataset.items["n_votes"].sum())),
        "subjects": (published.n_subjects, dataset.rows["subject"].n_unique()),
    }
    falls = [
        f"{what} fell by {1 - now / before:.1%}, from {before:,} to {now:,}"
        for what, (before, now) in counts.items()
        if (before - now) / before > policy.max_shrink
    ]
    if not falls:
        return []
    return [f"The input shrank: {', and '.join(falls)} (max_shrink is {policy.max_shrink:g})."]


def _movement(
    policy: Policy, posterior: Posterior, published: VersionRecord, previous: Previous | None
) -> list[str]:
    if previous is None or not previous.overlaps:
        return [
            f"It shares no subject and no item with version {published.number}, "
            "so its scale could not be linked."
        ]
    is_shared = ~np.isnan(previous.theta[:, 0])
    if not is_shared.any():
        return []
    before, before_sd = previous.theta[is_shared], previous.theta_sd[is_shared]
    move = np.abs(posterior.theta.mean[is_shared] - before)
    chance = _CHANCE_IN_SDS * before_sd
    far = policy.max_move * before.std(axis=0)
    jumped = int((~(move <= np.maximum(chance, far))).any(axis=1).sum())
    # One member of a small body is a large share, and a correction of one record is routine.
    allowed = max(policy.max_moved * len(before), 1 if policy.max_moved else 0)
    if jumped <= allowed:
        return []
    return [
        f"Scores moved implausibly: {jumped:,} of the {len(before):,} shared with version "
        f"{published.number} jumped by more than {policy.max_move:g} SD of the scale "
        f"(max_moved is {policy.max_moved:g})."
    ]
