"""A mixture's parameters as one vector, and what follows from it without the votes.

The vector has the log shares of the classes, each latent class's log rate of each answer, and then
any spatial items. The shares make one *simplex*, and so do the rates of one item in one class.
Arrays have a first axis for several vectors at once: starts, chains or nudges.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sqlirt.data.mixture import NodeTable, is_answer
from sqlirt.engine.arrays import Array, diagonal
from sqlirt.engine.mixtures.spatial import Spatial, scoring_step

IMPOSSIBLE = -1e4  # a log probability

# Dirichlet priors: even over the shares, and Jeffreys' for rates.
_SHARE_COUNT, _RATE_COUNT = 1.0, 0.5
# The share of the prior that stays in a search for the maximum likelihood. It keeps logs finite.
FAINT = 1e-6


class Counts(NamedTuple):
    """Expected or drawn, and weighted."""

    log_likelihood: Array
    rows: Array  # [vectors, nodes]
    votes: Array  # [vectors, items, levels, nodes]


@dataclass(frozen=True)
class Components:
    n_levels: Array  # by item
    n_latent: int
    spatial: Spatial | None
    inattentive: bool

    @cached_property
    def kinds(self) -> tuple[str, ...]:
        others = ("spatial",) * bool(self.spatial) + ("inattentive",) * self.inattentive
        return ("class",) * self.n_latent + others

    @cached_property
    def node_classes(self) -> Array:
        nodes = self.spatial.n_nodes if self.spatial else 0
        sizes = [nodes if kind == "spatial" else 1 for kind in self.kinds]
        return np.arange(len(sizes)).repeat(sizes)

    @property
    def spatial_nodes(self) -> slice:
        return slice(self.n_latent, len(self.node_classes) - self.inattentive)

    @cached_property
    def is_answer(self) -> Array:
        return is_answer(self.n_levels)

    @cached_property
    def _simplex_sizes(self) -> Array:
        return np.r_[len(self.kinds), np.tile(self.n_levels, self.n_latent)]

    @cached_property
    def _simplex_starts(self) -> Array:
        return self._simplex_sizes.cumsum() - self._simplex_sizes

    @cached_property
    def n_logs(self) -> int:
        return int(self._simplex_sizes.sum())

    @cached_property
    def prior_counts(self) -> Array:
        return np.where(np.arange(self.n_logs) < len(self.kinds), _SHARE_COUNT, _RATE_COUNT)

    def simplex_totals(self, values: Array) -> Array:
        """For each entry, the sum over its simplex."""
        return np.add.reduceat(values, self._simplex_starts, axis=1).repeat(self._simplex_sizes, 1)

    def log_shares(self, x: Array) -> Array:
        return x[:, : len(self.kinds)]

    def log_rates(self, x: Array) -> Array:
        """[vectors, latent classes, answers]"""
        return x[:, len(self.kinds) : self.n_logs].reshape(len(x), self.n_latent, self.n_answers)

    @cached_property
    def n_answers(self) -> int:
        return int(self.n_levels.sum())

    def items(self, x: Array) -> Array:
        return x[:, self.n_logs :].reshape(len(x), -1, 2)

    def joined(self, *parts: Array) -> Array:
        """Vectors from their parts, in order."""
        flat = [part.reshape(len(part), part[0].size) for part in parts]
        return self.normalised(np.concatenate(flat, axis=1))

    def normalised(self, x: Array) -> Array:
        logs = x[:, : self.n_logs]
        tops = np.maximum.reduceat(logs, self._simplex_starts, axis=1)
        logs = logs - tops.repeat(self._simplex_sizes, axis=1)
        return np.hstack([logs - np.log(self.simplex_totals(np.exp(logs))), x[:, self.n_logs :]])

    def permuted(self, x: Array, orders: Array) -> Array:
        """With each vector's latent classes in its line of `orders`."""
        each, shares = np.arange(len(x))[:, None], self.log_shares(x)
        parts = shares[each, orders], shares[:, self.n_latent :], self.log_rates(x)[each, orders]
        return self.joined(*parts, x[:, self.n_logs :])

    def tables(self, x: Array) -> tuple[Array, Array]:
        """Log probabilities [vectors, items, levels, nodes], and log weights [vectors, nodes]."""
        log_p = np.full((len(x), *self.is_answer.shape, len(self.node_classes)), IMPOSSIBLE)
        log_weights = self.log_shares(x)[:, self.node_classes]
        log_p[:, self.is_answer, : self.n_latent] = self.log_rates(x).swapaxes(1, 2)
        if self.spatial:
            log_p[..., self.spatial_nodes] = self.spatial.log_p(self.items(x))
            log_weights[:, self.spatial_nodes] += self.spatial.log_weights
        if self.inattentive:
            log_p[:, self.is_answer, -1] = -np.log(self.n_levels).repeat(self.n_levels)
        return log_p, log_weights

    def node_table(self, x: Array) -> NodeTable:
        """Of one vector."""
        log_p, log_weights = self.tables(x[None])
        return NodeTable(self.node_classes, log_weights[0], log_p[0])

    def reported(self, x: Array) -> Array:
        """The shares, then the rates of every class, and then the spatial items. The spatial type
        has the rates of all its members together."""
        rates = [np.exp(x[:, : self.n_logs])]
        if self.spatial:
            weights = np.exp(self.spatial.log_weights)
            rates += [np.array([np.exp(self.spatial.log_p(i)) @ weights for i in self.items(x)])]
        if self.inattentive:
            rates += [np.tile(1 / self.n_levels.repeat(self.n_levels), (len(x), 1))]
        return np.hstack([*(part.reshape(len(x), -1) for part in rates), x[:, self.n_logs :]])

    def log_prior(self, x: Array, prior: float = 1.0) -> Array:
        """The density of the logs, which is that of the probabilities times their product."""
        squares = np.square(x[:, self.n_logs :] / (self.spatial.sd if self.spatial else 1)).sum(1)
        return prior * (x[:, : self.n_logs] @ self.prior_counts - squares / 2)

    def _tallies(self, counts: Counts, prior: float) -> Array:
        """For each log: how often that class or answer was met, with the prior's count."""
        firsts = np.searchsorted(self.node_classes, np.arange(len(self.kinds)))
        answers = counts.votes[:, self.is_answer, : self.n_latent].swapaxes(1, 2)
        seen = [np.add.reduceat(counts.rows, firsts, axis=1), answers.reshape(len(answers), -1)]
        return np.hstack(seen) + prior * self.prior_counts

    def _item_system(self, x: Array, counts: Counts, prior: float) -> tuple[Array, Array]:
        if not self.spatial:
            return np.zeros((len(x), 0, 2)), np.zeros((len(x), 0, 2, 2))
        votes = counts.votes[..., self.spatial_nodes]
        return self.spatial.system(self.items(x), votes, prior / self.spatial.sd**2)[1:]

    def updated(self, x: Array, counts: Counts, prior: float) -> tuple[Array, Array]:
        """EM's M step, and each entry's information if every subject's class were known."""
        tallies = self._tallies(counts, prior)
        logs = np.log(tallies / self.simplex_totals(tallies))
        if not self.spatial:
            return logs, tallies
        gradient, information = self._item_system(x, counts, prior)
        items = (self.items(x) + scoring_step(gradient, information)).reshape(len(x), -1)
        information = diagonal(information).reshape(len(x), -1)
        return np.hstack([logs, items]), np.hstack([tallies, information])

    def gradient(self, x: Array, counts: Counts) -> Array:
        """Of the log posterior, by Fisher's identity."""
        tallies = self._tallies(counts, 1.0)
        logs = tallies - self.simplex_totals(tallies) * np.exp(x[:, : self.n_logs])
        return np.hstack([logs, self._item_system(x, counts, 1.0)[0].reshape(len(x), -1)])

    def drawn(self, x: Array, counts: Counts, rng: np.random.Generator) -> Array:
        """From the posterior, given each subject's node."""
        logs = np.log(rng.standard_gamma(self._tallies(counts, 1.0)) + 1e-300)
        if not self.spatial:
            return self.normalised(logs)
        votes = counts.votes[..., self.spatial_nodes]
        return self.joined(logs, self.spatial.drawn(self.items(x), votes, rng))
