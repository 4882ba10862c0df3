"""One chain of NumPyro's NUTS on the probit model. Settings: warm-up, draws, item_sd."""

import jax
import numpy as np
import numpyro
from exchange import hand_back, receive, timed
from jax.scipy.special import log_ndtr
from numpyro.distributions import Normal
from numpyro.infer import MCMC, NUTS


def model(sides: np.ndarray, item_sd: float) -> None:
    """`sides` is 1 for yes, -1 for no and 0 for missing, which adds only a constant."""
    subjects, items = sides.shape
    theta = numpyro.sample("theta", Normal(0, 1).expand([subjects]))
    beta = numpyro.sample("beta", Normal(0, item_sd).expand([items]))
    tau = numpyro.sample("tau", Normal(0, item_sd).expand([items]))
    numpyro.factor("votes", log_ndtr(sides * (theta[:, None] * beta - tau)).sum())


if __name__ == "__main__":
    votes, [warmup, draws, item_sd] = receive()
    sides = np.nan_to_num(2 * votes - 1).astype(np.float32)

    def sample(key: jax.Array) -> jax.Array:
        chain = MCMC(
            NUTS(model), num_warmup=int(warmup), num_samples=int(draws), progress_bar=False
        )
        chain.run(key, sides, item_sd)
        return chain.get_samples()["theta"]

    key = jax.random.PRNGKey(0)
    compiled = jax.jit(sample).lower(key).compile()
    hand_back("theta", timed(lambda: compiled(key).block_until_ready(), 1))
