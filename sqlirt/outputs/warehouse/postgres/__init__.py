"""A copy in PostgreSQL, with functions that stand for the macros, and row security."""
