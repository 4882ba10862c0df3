"""Which kind of chain samples a problem."""

from collections.abc import Iterable

import numpy as np

from sqlirt.engine.item_side import ItemSide
from sqlirt.engine.marginals import Marginals
from sqlirt.engine.methods.mcmc.bent_chain import BentChain
from sqlirt.engine.methods.mcmc.chain import Chain
from sqlirt.engine.methods.mcmc.curvature import Curvature
from sqlirt.engine.methods.mcmc.hamiltonian import HamiltonianChain, panels_of
from sqlirt.engine.methods.mcmc.tilt import find_tilt
from sqlirt.engine.methods.mcmc.votes import vote_density
from sqlirt.engine.methods.mcmc.warping import Warping


def new_chains(
    side: ItemSide, start: Marginals, streams: Iterable[np.random.Generator]
) -> list[Chain]:
    votes = vote_density(side, start)
    shared = side, votes, start, Curvature.of(side, start)
    if panels := panels_of(side, votes.block):
        tilt = find_tilt(side, start)
        return [HamiltonianChain(*shared, panels, tilt, rng) for rng in streams]
    kind, warping = BentChain if side.problem.likelihood.bends else Chain, Warping.of(side, start)
    return [kind(*shared, warping, rng) for rng in streams]
