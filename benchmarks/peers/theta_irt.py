"""theta-irt's two-parameter fit with its defaults. Settings: repeats."""

import theta
from exchange import hand_back, receive, timed

if __name__ == "__main__":
    votes, [repeats] = receive()
    theta.fit(votes, "2PL")  # compiles for this shape
    model = timed(lambda: theta.fit(votes, "2PL"), int(repeats))
    scores, errors = model.score(votes, method="EAP")
    hand_back("theta", scores)
    hand_back("sd", errors)
