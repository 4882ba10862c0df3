"""Models that no reference covers, against a sampler that shares nothing with the engine: many
short chains of random-walk Metropolis, one coordinate at a time."""

import numpy as np
import polars as pl
import pytest
from scipy import linalg

from sqlirt import Auto, Gibbs, Model, estimate

CHAINS, ITEM_SD, WALK = 24, 1.5, 0.2


def log_likelihood(theta, items, responses):
    """[chains, rows, items] under the logit, and 0 where a response is -1."""
    dims = theta.shape[-1]
    ends = np.pad(items[..., dims:], [(0, 0), (0, 0), (1, 1)], constant_values=(-40, 40))
    predictor, column = theta @ items[..., :dims].swapaxes(1, 2), np.arange(items.shape[1])
    high, low = (np.tanh((ends[:, column, responses + k] - predictor) / 2) for k in (1, 0))
    return np.log(np.maximum(high - low, 1e-30) / 2) * (responses >= 0)


def metropolis(theta, items, responses, terms, rng, sweeps=700):
    """Draws of theta, whose rows are by subject and then by term."""
    theta, items = (np.tile(start, (CHAINS, 1, 1)).astype("f4") for start in (theta, items))
    rows, dims = theta.shape[1:]

    def of_subjects(theta, cells):
        careers = theta.reshape(CHAINS, -1, terms, dims)
        prior = (careers[:, :, 0] ** 2).sum(-1) + (np.diff(careers, axis=2) ** 2).sum((2, 3)) / WALK
        return cells.reshape(*prior.shape, -1).sum(-1) - prior / 2

    def of_items(items, cells):
        is_ordered = (np.diff(items[..., dims:]) > 0).all(-1)
        return np.where(is_ordered, cells.sum(1) - (items**2).sum(-1) / ITEM_SD**2 / 2, -np.inf)

    cells, draws = log_likelihood(theta, items, responses), []
    for _ in range(sweeps):
        for size in (0.7, 0.35):
            new = theta + size / terms**0.5 * rng.standard_normal(theta.shape, "f4")
            tried = log_likelihood(new, items, responses)
            gain = of_subjects(new, tried) - of_subjects(theta, cells)
            take = (gain > -rng.exponential(size=gain.shape)).repeat(terms, axis=1)
            theta[take], cells[take] = new[take], tried[take]
        new = items + 0.45 * rng.standard_normal(items.shape, "f4")
        tried = log_likelihood(theta, new, responses)
        take = of_items(new, tried) - of_items(items, cells) > -rng.exponential(size=new.shape[:2])
        items[take], cells = new[take], np.where(take[:, None], tried, cells)
        draws.append(theta.copy())
    return np.reshape(draws[sweeps // 4 :: 3], (-1, rows, dims)).astype(float)


def aligned(draws, target):
    """Each draw standardised, and turned toward the target."""
    centred = draws - draws.mean(1, keepdims=True)
    left, _, right = np.linalg.svd(centred, full_matrices=False)
    whitened = left @ right * np.sqrt(draws.shape[1])
    return np.array([draw @ linalg.orthogonal_procrustes(draw, target)[0] for draw in whitened])


@pytest.mark.parametrize(
    ("subjects", "terms", "count", "dims", "levels"), [(40, 1, 30, 2, 2), (16, 3, 24, 1, 4)]
)
def test_two_dimensions_and_a_dynamic_ordinal_model(subjects, terms, count, dims, levels):
    rng = np.random.default_rng(2_000_000)
    steps = rng.normal(size=(subjects, terms, dims)) * np.r_[1, [WALK**0.5] * (terms - 1)][:, None]
    theta = steps.cumsum(1).reshape(-1, dims)
    thresholds = rng.normal(0, 0.7, (count, 1)) + np.arange(levels - 1) - (levels - 2) / 2
    items = np.c_[rng.normal(0, 1.8, (count, dims)), thresholds]
    latent = theta @ items[:, :dims].T + rng.logistic(size=(len(theta), count))
    responses = (latent[..., None] > thresholds).sum(-1)
    responses[np.arange(len(theta))[:, None] % terms != np.arange(count) % terms] = -1
    draws = metropolis(theta, items, responses, terms, rng)

    row, item = np.nonzero(responses >= 0)
    votes = pl.DataFrame(
        {
            "subject": row // terms,
            "term": row % terms,
            "item": item,
            "response": responses[row, item],
        }
    )
    walk = WALK if terms > 1 else None
    model = Model(link="logit", dims=dims, item_sd=ITEM_SD, walk_variance=walk, keep_unanimous=True)
    for method, bars in ((Gibbs(), (0.1, 0.3, 0.05, 0.12)), (Auto(), (0.25, 0.8, 0.12, 0.2))):
        scores = estimate(votes, model, method, levels=list(range(levels))).scores()
        scores = scores.sort(pl.col("subject", "term").cast(pl.Int64), "dim")
        mean, sd = (scores[column].to_numpy().reshape(-1, dims) for column in ("theta", "sd"))
        exact = aligned(draws, mean)
        errors, ratios = (mean - exact.mean(0)) / exact.std(0), sd / exact.std(0)
        assert np.sqrt(np.square(errors).mean()) <= bars[0]
        assert np.abs(errors).max() <= bars[1]
        assert np.median(ratios) == pytest.approx(1, abs=bars[2])
        assert np.quantile(ratios, [0.05, 0.95]) == pytest.approx(1, abs=bars[3])
