"""Where votes are read from. Each source feeds the one encoder."""
