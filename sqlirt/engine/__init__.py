"""Sparse responses in, a posterior out. Nothing here knows of a database."""
