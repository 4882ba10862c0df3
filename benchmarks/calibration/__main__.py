"""Runs designs of the calibration suite and prints their tables. It writes no docs."""

import argparse
import sys

from benchmarks.calibration.designs import DESIGNS
from benchmarks.calibration.suite import run_suite
from benchmarks.calibration.summary import tables
from sqlirt.spec.methods import METHODS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("designs", nargs="*", help=f"any of {', '.join(DESIGNS)}; default: all")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--runs", type=int, help="of each design; default: its own number")
    parser.add_argument("--method", choices=METHODS, default="auto")
    parser.add_argument("--workers", type=int, help="default: one for each core")
    parser.add_argument("--each", action="store_true", help="print every run as it ends")
    options = parser.parse_args()
    if unknown := [name for name in options.designs if name not in DESIGNS]:
        parser.error(f"there is no design {', '.join(unknown)}. Choose from {', '.join(DESIGNS)}.")
    names, method, results = options.designs or DESIGNS, METHODS[options.method](threads=1), []
    for result in run_suite(names, options.seed, options.runs, method, options.workers):
        results.append(result)
        if options.each:
            print(result, file=sys.stderr, flush=True)
    print(f"{tables(results)} {sum(result.seconds for result in results):.0f} s of CPU.")


if __name__ == "__main__":
    main()
