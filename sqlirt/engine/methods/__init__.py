"""The ways to compute a posterior."""
