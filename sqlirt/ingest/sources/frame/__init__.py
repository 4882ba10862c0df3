"""Votes in a frame or a matrix in memory."""
