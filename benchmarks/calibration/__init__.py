"""Default fits of votes whose truth is known: `python -m benchmarks.calibration --help`."""
