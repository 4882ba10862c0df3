"""What a refreshed version must pass before it is published."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sqlirt.data import Dataset, Posterior, Previous
from sqlirt.data.pages import Array, summed
from sqlirt.database.history import VersionRecord
from sqlirt.service.gates.baseline import Baseline
from sqlirt.service.gates.changes import Changes
from sqlirt.service.gates.losses import lost_labels, shrinkage
from sqlirt.service.gates.waves import misfit
from sqlirt.spec.policy import Policy

# More votes move a score by about its old SD at most, so three SDs is no longer chance. The new
# SD must not count: where votes are garbled, equating stretches it along with the scores.
_CHANCE_IN_SDS = 3.0

# Scores from less than half of today's votes, and few at that, are no yardstick.
_OUTGROWN = 2.0


def reason_to_hold(
    policy: Policy,
    dataset: Dataset,
    posterior: Posterior,
    baseline: Baseline | None,
    previous: Previous | None,
) -> str | None:
    """Every gate that the fit fails, in sentences. `baseline` is the version that it follows."""
    reasons = [] if posterior.converged else [posterior.convergence]
    if baseline and previous:
        changes = Changes.of(dataset, baseline)
        reasons += shrinkage(policy, dataset, baseline, changes)
        reasons += lost_labels(policy, baseline, changes)
        reasons += misfit(policy, dataset, posterior, baseline, previous)
        if not previous.settles or (baseline.growth_while_young(dataset) or 1) < _OUTGROWN:
            reasons += _movement(policy, posterior, baseline.record, previous)
    return " ".join(reasons) or None


def _movement(
    policy: Policy, posterior: Posterior, published: VersionRecord, previous: Previous
) -> list[str]:
    if previous.classes and not previous.overlaps:
        return [f"It shares no item with version {published.number}, so its classes are new ones."]
    if not previous.overlaps:
        return [
            f"It shares no subject and no item with version {published.number}, "
            "so its scale could not be equated with that one."
        ]
    return [
        *_changed_classes(policy, posterior, published, previous),
        *_jumps(policy, posterior, published, previous),
    ]


def _changed_classes(
    policy: Policy, posterior: Posterior, published: VersionRecord, previous: Previous
) -> list[str]:
    """A subject's move is the share of its membership that went to other classes."""
    if not (posterior.mixture and previous.classes):
        return []
    moves = np.abs(posterior.mixture.memberships - previous.classes.memberships).sum(1) / 2
    moves = moves[~previous.is_new]
    if (moved := int((moves > policy.max_move).sum())) <= _allowed(policy, len(moves)):
        return []
    return [
        f"The classes changed: {moved:,} of the {len(moves):,} subjects shared with version "
        f"{published.number} moved more than {policy.max_move:g} of their membership to other "
        f"classes (max_moved is {policy.max_moved:g})."
    ]


def _allowed(policy: Policy, count: int) -> float:
    """One member of a small body is a large share, and a correction of one record is routine."""
    return max(policy.max_moved * count, 1 if policy.max_moved else 0)


def _jumps(
    policy: Policy, posterior: Posterior, published: VersionRecord, previous: Previous
) -> list[str]:
    def over_shared(terms: Callable[[Array, Array, Array], Any]) -> Any:
        def of_slice(before: Array, before_sd: Array, after: Array) -> Any:
            is_shared = ~np.isnan(before[:, 0])
            return terms(before[is_shared], before_sd[is_shared], after[is_shared])

        return summed(of_slice, previous.theta, previous.theta_sd, posterior.theta.mean)

    if not (count := over_shared(lambda before, *_: len(before))):
        return []
    means = over_shared(lambda before, _, after: np.c_[before, after].sum(0)) / count

    def squares(before: Array, _: Array, after: Array) -> Array:
        centred = np.c_[before, after] - means
        return centred.T @ centred

    dims, covariance = len(means) // 2, over_shared(squares) / count
    (old_mean, new_mean), (old, new) = np.split(means, 2), np.split(np.diag(covariance), 2)
    matrix, shift = np.eye(dims), np.zeros(dims)
    if previous.settles:  # the scale was set afresh, which is no move of anyone's
        left, _, right = np.linalg.svd(covariance[dims:, :dims])
        matrix = left @ right * np.sqrt((old.mean() + old_mean.var()) / new.mean())
        shift = old_mean - new_mean @ matrix

    def jumps(before: Array, before_sd: Array, after: Array) -> int:
        allowed = np.maximum(_CHANCE_IN_SDS * before_sd, policy.max_move * np.sqrt(old))
        return int((~(np.abs(after @ matrix + shift - before) <= allowed)).any(axis=1).sum())

    if (jumped := over_shared(jumps)) <= _allowed(policy, count):
        return []
    return [
        f"Scores moved implausibly: {jumped:,} of the {count:,} shared with version "
        f"{published.number} jumped by more than {policy.max_move:g} SD of the scale "
        f"(max_moved is {policy.max_moved:g})."
    ]
