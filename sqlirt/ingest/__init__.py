"""From files, tables and frames to a `Dataset`."""
