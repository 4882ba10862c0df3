"""`EM()`: expectation propagation over subjects and items, with an M-step for hyperparameters."""
