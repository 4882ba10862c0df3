"""Datasets and posteriors made by hand, to test the store without the engine."""

from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
import polars as pl
from scipy import special

from sqlirt.api.version import Version
from sqlirt.data import Dataset, Draws, Estimates, FitCounts, Posterior, SparseVotes
from sqlirt.database import history
from sqlirt.database.schema import Schema
from sqlirt.database.specialisation import CONDITIONS
from sqlirt.database.version_tables import pack
from sqlirt.database.write import append_version
from sqlirt.spec import EM, Gibbs, Model, Votes

LINKS = {"probit": special.ndtr, "logit": special.expit}
PARTIES = {"100": "Left", "328": "Centre", "200": "Right"}
TERMS = ["80", "90", "100"]


@dataclass(frozen=True)
class MadeUp:
    dataset: Dataset
    posterior: Posterior
    specification: dict

    @property
    def theta(self):
        return self.posterior.theta.mean

    def probabilities(self, theta):
        """[points, items, levels], with 0 past an item's own levels."""
        cdf = LINKS[self.specification["model"]["link"]]
        return level_probabilities(cdf, theta, self.posterior.beta.mean, self.posterior.tau.mean)

    def matrix(self):
        """[rows, items] of levels, -1 where there is no vote."""
        votes = self.dataset.votes
        levels = np.full((votes.n_rows, len(self.dataset.items)), -1)
        levels[np.arange(votes.n_rows).repeat(np.diff(votes.offsets)), votes.items] = votes.values
        return levels

    def with_matrix(self, levels):
        rows = self.dataset.rows.with_columns(n_votes=(levels >= 0).sum(axis=1))
        return replace(self, dataset=replace(self.dataset, votes=sparse(levels), rows=rows))

    def packed(self, name="m", **keywords):
        return pack(name, self.dataset, self.posterior, self.specification, **keywords)

    def write(self, database, name="m", publish=True, held_reason=None, **keywords):
        packed = self.packed(name, **keywords)
        with database.write(create=True) as session:
            db = Schema(session)
            with db.transaction():
                number = append_version(db, packed, held_reason)
                if publish:
                    history.publish(db, name, number)
            return Version(history.record(db, name, number), database)


def level_probabilities(cdf, theta, beta, tau):
    at_most = cdf(np.nan_to_num(tau, nan=np.inf) - (theta @ beta.T)[..., None])
    return np.diff(at_most, prepend=0, append=1)


def sparse(levels):
    rows, items = np.nonzero(levels >= 0)
    offsets = np.searchsorted(rows, np.arange(len(levels) + 1)).astype(np.int64)
    return SparseVotes(offsets, items.astype(np.int32), levels[rows, items].astype(np.uint8))


def normal(mean, sd, chains=False):
    sd = np.broadcast_to(sd, mean.shape) + 0 * mean
    checks = (1.001 + 0 * mean, 900 + 0 * mean, 700 + 0 * mean) if chains else ()
    return Estimates(mean, sd, mean - 1.96 * sd, mean + 1.96 * sd, *checks)


def made_up(
    subjects=12, items=20, *, dims=1, levels=2, link="probit", terms=False, dynamic=False,
    weighted=False, draws=0, seed=0, votes=None, sds=(0.1, 0.4),
):  # fmt: skip
    """With terms, subject 1 changes party in the last; if dynamic, subject 2 skips the middle."""
    rng = np.random.default_rng(seed)
    place = rng.normal(size=subjects)
    people = pl.DataFrame(
        {
            "subject": np.arange(1, subjects + 1).astype(str),
            "party": np.array(list(PARTIES.values()))[np.digitize(place, [-0.15, 0.15])],
            "ideology": (np.digitize(place, [-0.5, 0.5]) * 4 + 2).astype(str),
            "weight": rng.lognormal(size=subjects) if weighted else [None] * subjects,
            "region": rng.choice(["north", "south"], subjects),
            "place": place,
        },
        schema_overrides={"weight": pl.Float64},
    ).with_columns(name="Member " + pl.col("subject"), attributes=pl.struct("region"))
    calendar = pl.DataFrame({"term": TERMS, "time": [80.0, 90.0, 100.0]})
    has_terms = terms or dynamic
    switches = (pl.col("subject") == "1") & (pl.col("term") == TERMS[-1])
    by_term = people.with_row_index("row").join(calendar, how="cross", maintain_order="left_right")
    by_term = by_term.with_columns(party=pl.when(switches).then(pl.lit("New")).otherwise("party"))
    rows = by_term if dynamic else by_term.filter(term=TERMS[-1]) if terms else people
    if not dynamic:
        rows = rows.with_columns(term=pl.lit(None, pl.String), time=pl.lit(None, pl.Float64))

    theta = rng.normal(size=(len(rows), dims))
    theta[:, 0] = rows["place"].to_numpy() + (0.2 * theta[:, 0] if dynamic else 0)
    beta = rng.normal(size=(items, dims)) * 1.3
    n_levels = np.where(np.arange(items) % 2, levels, 2)
    tau = rng.normal(size=(items, 1)) + 0.7 * np.arange(levels - 1)
    tau[np.arange(levels - 1) >= n_levels[:, None] - 1] = np.nan
    chances = level_probabilities(LINKS[link], theta, beta, tau)
    chosen = (rng.random((len(rows), items, 1)) > chances.cumsum(axis=-1)).sum(axis=-1)
    item_terms = np.array(TERMS)[np.arange(items) * 3 // items]
    if dynamic:
        chosen[rows["term"].to_numpy()[:, None] != item_terms] = -1
        chosen[4] = -1
    seen = chosen >= 0
    log_p = np.log(np.take_along_axis(chances, chosen.clip(0)[..., None], -1)[..., 0] + 1e-300)
    commonest = np.array([np.bincount(column[column >= 0]).argmax() for column in chosen.T])
    counts = [log_p * seen, (chances.argmax(-1) != chosen) & seen, (chosen != commonest) & seen]

    labels = ["subject", "term", "time", "name", "party", "ideology", "weight", "attributes"]
    rows = rows.select(labels).with_columns(n_votes=seen.sum(axis=1))
    per_term = by_term.select("row", *labels, n_votes=pl.lit(items // 3))
    dataset = Dataset(
        votes=sparse(chosen),
        rows=rows,
        items=pl.DataFrame(
            {
                "item": [f"q{number}" for number in range(items)],
                "term": pl.Series(item_terms if has_terms else [None] * items, dtype=pl.String),
                "n_levels": n_levels,
                "n_votes": seen.sum(axis=0),
                "codes": [
                    [["0", "nay"], ["1", "yea"]] if n == 2 else [[str(k)] for k in range(n)]
                    for n in n_levels
                ],
            }
        ),
        term_labels=rows.with_row_index("row") if dynamic else per_term if terms else None,
        terms=calendar if has_terms else None,
        dropped=pl.DataFrame(
            [(None, "all agree", None, "unanimous", subjects)],
            dict.fromkeys(["subject", "item", "term", "reason"], pl.String) | {"n_votes": pl.Int64},
            orient="row",
        ),
        fingerprint=f"seed {seed}",
        roles={"party_code": "party"},
        value_labels={"party": PARTIES},
    )

    sd = rng.uniform(*sds, theta.shape)
    joint = None
    if draws:
        # A shared part makes the draws dependent, as those of a real posterior are.
        def around(mean, spread):
            shape = (2, draws // 2, *mean.shape)
            noise = 0.8 * rng.normal(size=shape) + 0.6 * rng.normal(size=(*shape[:2], 1, 1))
            return (mean + spread * noise).astype(np.float32)

        hyper = around(np.array([[0.1], [0.5]]), 0.01)[..., 0]
        joint = Draws(
            around(theta, sd), np.concatenate([around(beta, 0.2), around(tau, 0.1)], -1), hyper
        )
    width = dims + levels - 1
    posterior = Posterior(
        theta=normal(theta, sd, draws > 0),
        items={"beta": normal(beta, 0.2, draws > 0), "tau": normal(tau, 0.1, draws > 0)},
        item_covariance=np.tile(np.eye(width) / 25, (items, 1, 1)),
        hyperparameters=pl.DataFrame(
            {
                "name": ["walk_variance", "coefficient"],
                "covariate": [None, "region"],
                "level": [None, "south"],
                "dim": pl.Series([None, 1], dtype=pl.Int32),
                "mean": [0.1, 0.5],
            }
        ).with_columns(sd=0.01, lower=0.0, upper=1.0, rhat=1.0, ess_bulk=500.0, ess_tail=400.0),
        population_mean=np.full(dims, 0.1),
        population_covariance=0.8 * np.eye(dims) + 0.2,
        row_fit=FitCounts(*(part.sum(axis=1) for part in counts)),
        item_fit=FitCounts(*(part.sum(axis=0) for part in counts)),
        converged=True,
        convergence="Converged in 9 sweeps.",
        sweeps=9,
        engine_seconds=0.01,
        draws=joint,
        row_state=rng.normal(size=(len(rows), 2)).astype(np.float32),
        item_state=rng.normal(size=(items, 3)).astype(np.float32),
    )
    specification = {
        "votes": (votes or Votes("votes", missing=[9, "absent"])).to_dict(),
        "model": Model(link=link, dims=dims, walk_variance=0.1 if dynamic else None).to_dict(),
        "method": (Gibbs() if draws else EM()).to_dict(),
    }
    return MadeUp(dataset, posterior, specification)


def with_every_line(session):
    """Give a store the macros that it would have with a model of every kind."""
    with patch("sqlirt.database.schema.MET", f"SELECT {', '.join(['true'] * len(CONDITIONS))}"):
        Schema(session).specialise()
