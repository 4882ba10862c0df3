"""`Gibbs()`: Markov chains that move subjects, items, the gauge and hyperparameters in turn."""
