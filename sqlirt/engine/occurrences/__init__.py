"""Follows and counts, where an absent pair is a zero. docs/methods.md has the mathematics.

A row is (theta, intercept) and an item is (beta, -tau), so that both are a *slope* and a *level*:

    eta = row's slope x item's slope + row's level + item's level
"""
