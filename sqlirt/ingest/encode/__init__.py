"""From votes in any order to a `Dataset`, by one encoder for every source."""
