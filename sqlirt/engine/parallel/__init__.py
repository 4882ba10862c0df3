"""Shards of votes, and the threads or cluster that work on them."""
