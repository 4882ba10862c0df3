"""From votes in any order to a `Dataset`, by the same rules for a database and for a frame."""
