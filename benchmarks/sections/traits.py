"""Named dimensions: their correlations against a known truth, and beside mirt's on bfi."""

import numpy as np
import polars as pl

import sqlirt
from benchmarks import peers, report
from benchmarks.fitting import DEFAULT, over_seeds
from benchmarks.measure import Run, timed
from sqlirt import Model

# Subjects, items of each of three traits, levels, and the correlation.
_DESIGNS = [(2000, 5, 2, 0.6), (1000, 5, 5, 0.6), (500, 10, 2, 0.85), (5000, 4, 2, 0.3)]
_TRAITS = "ACENO"


def measure(run: Run) -> str:
    designs, rows = _DESIGNS[: 1 if run.quick else None], []
    for design, runs in zip(designs, over_seeds(run, recovered, designs, 40), strict=True):
        error, covered, scores = np.mean(runs, axis=0)
        rows.append([*map(str, design), f"{error:+.3f}", f"{covered:.1%}", f"{scores:.1%}"])
    header = ["subjects", "items a trait", "levels", "correlation", "its mean error"]
    return f"{report.table([*header, 'its coverage', 'coverage of scores'], rows)}\n\n{_bfi(run)}"


def recovered(subjects: int, items: int, levels: int, rho: float, seed: int) -> list[float]:
    """The traits share a skewed factor, so the population is not the normal of the model."""
    rng = np.random.default_rng(seed)
    shared = (rng.gamma(8, size=(subjects, 1)) - 8) / 8**0.5
    theta = rho**0.5 * shared + (1 - rho) ** 0.5 * rng.standard_normal((subjects, 3))
    slopes = rng.lognormal(0, 0.3, 3 * items)
    utility = theta.repeat(items, axis=1) * slopes + rng.standard_normal((subjects, 3 * items))
    cuts = np.linspace(-2, 2, levels + 1)[1:-1]
    answers = np.digitize(utility + rng.normal(0, 0.5, 3 * items), cuts)
    frame = pl.DataFrame(answers, [f"{trait}{k}" for trait in "abc" for k in range(items)])
    model = Model(loadings={trait: f"{trait}*" for trait in "abc"}, signs=1)
    fit = sqlirt.estimate(frame, model, DEFAULT, wide="*", subject=None, levels=list(range(levels)))
    found, true = fit.hyperparameters(), ((theta - theta.mean(0)) / theta.std(0)).ravel()
    scores = fit.scores()
    return [
        float(np.mean(found["mean"].to_numpy())) - rho,
        float(np.mean((found["lower"] < rho).to_numpy() & (found["upper"] > rho).to_numpy())),
        float(np.mean((scores["lower"].to_numpy() < true) & (true < scores["upper"].to_numpy()))),
    ]


def _bfi(run: Run) -> str:
    """Each trait points toward its third item, in both programs."""
    wide = pl.read_csv(run.data / "data" / "psychometric" / "bfi.csv", columns=range(26))
    votes = (
        wide.unpivot(index="id")
        .drop_nulls()
        .select(subject="id", item="variable", response="value")
    )
    model = Model(
        link="logit",
        loadings={trait: f"{trait}?" for trait in _TRAITS},
        positive=[{"item": f"{trait}3"} for trait in _TRAITS],
    )
    seconds, fit = timed(lambda: sqlirt.estimate(votes, model, DEFAULT, levels=list(range(1, 7))))
    ours = fit.hyperparameters()
    rows = [["sqlirt", report.seconds(seconds), *(f"{x:.3f}" for x in ours["mean"])]]
    if not run.quick and (title := peers.MIRT_TRAITS.title()):
        answer = peers.MIRT_TRAITS.run(votes, len(_TRAITS))
        rows.append([title, report.seconds(answer.seconds), *(f"{x:.3f}" for x in answer.other)])
    elif not run.quick:
        rows.append([peers.MIRT_TRAITS.absent, *[""] * (1 + len(ours))])
    return report.table(["bfi", "time", *ours["level"]], rows)
