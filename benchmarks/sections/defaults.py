"""The default method on every court term and chamber, and its cost where EM holds."""

from benchmarks.bodies import FAMILIES
from benchmarks.defaults import accuracy_table, compare_bodies, cost_table
from benchmarks.measure import Run


def measure(run: Run) -> str:
    found = compare_bodies(run.data, ["court_2022"] if run.quick else [*FAMILIES])
    return f"{accuracy_table(list(found))}\n\n{cost_table(run)}"
