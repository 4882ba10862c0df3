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
    if not previous.overlaps:
        return [
            f"It shares no subject and no item with version {published.number}, "
            "so its scale could not be equated with that one."
        ]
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
    # One member of a small body is a large share, and a correction of one record is routine.
    allowed = max(policy.max_moved * len(before), 1 if policy.max_moved else 0)
    if jumped <= allowed:
        return []
    return [
        f"Scores moved implausibly: {jumped:,} of the {len(before):,} shared with version "
        f"{published.number} jumped by more than {policy.max_move:g} SD of the scale "
        f"(max_moved is {policy.max_moved:g})."
    ]
