"""Runs the sections that are asked for, and rewrites their tables in docs/performance.md."""

import argparse
import os
import sys
import time
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import report
from benchmarks.measure import REPORTED_SEED, Run, in_fresh_process
from benchmarks.sections import SECTIONS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, and no docs are written")
    parser.add_argument("--seed", type=int, default=REPORTED_SEED, help="of calibration and trends")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(
            f"there is no section {', '.join(unknown)}. Choose from {', '.join(SECTIONS)}."
        )
    if sys.platform != "linux":
        parser.error("pinning to cores and reading peak memory need Linux.")
    public = os.environ.get("SQLIRT_TEST_DATA")
    with TemporaryDirectory(prefix="sqlirt-benchmarks-") as scratch:
        folder = Path(public).resolve() if public else None
        run = Run(folder, Path(scratch), options.quick, options.seed)
        failed = [name for name in options.sections or SECTIONS if not _run_section(name, run)]
    if failed:
        print(f"Not measured: {', '.join(failed)}.", file=sys.stderr)
    return 1 if failed else 0


def _run_section(name: str, run: Run) -> bool:
    section, started = SECTIONS[name], time.perf_counter()
    print(f"## {name}\n", flush=True)
    if section.needs_public and run.public is None:
        print("SQLIRT_TEST_DATA does not name the folder of public vote data.\n", flush=True)
        return False
    try:
        tables = in_fresh_process(section.measure, run, cores=section.cores)
    except Exception:  # the other sections are still worth their minutes
        traceback.print_exc()
        return False
    text = f"{tables}\n\n{report.provenance(name, time.perf_counter() - started)}"
    print(f"{text}\n", flush=True)
    if not run.quick:
        report.rewrite(name, text)
    return True


if __name__ == "__main__":
    sys.exit(main())
