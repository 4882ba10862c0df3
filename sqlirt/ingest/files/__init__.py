"""From paths to plain tables. What a file holds is told from its contents, never its name."""
