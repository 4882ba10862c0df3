"""`Auto()`: EM where its approximation holds, and sampling where it does not."""
