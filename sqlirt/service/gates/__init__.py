"""What a refreshed version must pass before it is published."""

import numpy as np

from sqlirt.data import Dataset, Posterior, Previous
from sqlirt.database.history import VersionRecord
from sqlirt.service.gates.baseline import Baseline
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
        reasons += shrinkage(policy, dataset, baseline)
        reasons += lost_labels(policy, dataset, baseline)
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
    is_shared = ~np.isnan(previous.theta[:, 0])
    if not is_shared.any():
        return []
    before, before_sd = previous.theta[is_shared], previous.theta_sd[is_shared]
    after = posterior.theta.mean[is_shared]
    if previous.settles:  # the scale was set afresh, which is no move of anyone's
        left, _, right = np.linalg.svd((after - after.mean(0)).T @ (before - before.mean(0)))
        after = (after - after.mean(0)) @ left @ right
        after = after * before.std() / after.std() + before.mean(0)
    chance = _CHANCE_IN_SDS * before_sd
    far = policy.max_move * before.std(axis=0)
    jumped = int((~(np.abs(after - before) <= np.maximum(chance, far))).any(axis=1).sum())
    if jumped <= _allowed(policy, len(before)):
        return []
    return [
        f"Scores moved implausibly: {jumped:,} of the {len(before):,} shared with version "
        f"{published.number} jumped by more than {policy.max_move:g} SD of the scale "
        f"(max_moved is {policy.max_moved:g})."
    ]
