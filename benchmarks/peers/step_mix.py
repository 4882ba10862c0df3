"""StepMix's latent classes with its defaults. Settings: classes, starts and seed.

`theta` has the likeliest classes, and `other` the log likelihood.
"""

from exchange import hand_back, receive, timed
from stepmix.stepmix import StepMix

if __name__ == "__main__":
    votes, settings = receive()
    classes, starts, seed = map(int, settings)
    model = StepMix(classes, measurement="binary", n_init=starts, random_state=seed, progress_bar=0)
    timed(lambda: model.fit(votes), 1)
    hand_back("theta", model.predict(votes))
    hand_back("other", [model.score(votes) * len(votes)])
