"""What leaves the store: plots, the report, exports and warehouse copies."""
