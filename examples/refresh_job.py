"""A scheduled job that refreshes every model and renews a dashboard's copy of the results.

Usage: python refresh_job.py WAREHOUSE.duckdb DASHBOARD.duckdb
"""

import logging
import sys

import sqlirt

log = logging.getLogger("refresh_job")


def refresh(warehouse: str, dashboard: str) -> list[str]:
    """Return what needs attention: a held version, a fit that waits for a lock, or a failure."""
    store = sqlirt.connect(warehouse, lock_timeout=120)
    outcomes = store.try_refresh()
    # Done on every run, so that a rollback or a missed export reaches the dashboard too.
    store.export(dashboard)
    store.prune(keep=30)
    return [str(outcome) for outcome in outcomes if not outcome.ok]


def main() -> int:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    if len(sys.argv) != 3:
        log.error("Give the warehouse's file and the dashboard's.")
        return 2
    try:
        return 1 if refresh(*sys.argv[1:]) else 0
    except sqlirt.SqlirtError as error:
        log.error("%s", error)
        return 1


if __name__ == "__main__":
    sys.exit(main())
