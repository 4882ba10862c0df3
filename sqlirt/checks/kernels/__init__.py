"""The compiled loops of the checks."""
