"""The errors that ideal points share, which no one marginal shows."""
