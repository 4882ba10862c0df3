"""What a second thread gains, and how much of the engine's time no thread can share."""

import statistics

from benchmarks import internals, jobs, report
from benchmarks.measure import Run, in_fresh_process, timed
from sqlirt import EM
from sqlirt.threads import available_threads

_MANY_CORES = 32


def measure(run: Run) -> str:
    if available_threads() < 2:
        return "Not measured: this machine has one core."
    rows = []
    for shape in (jobs.survey(run, 10), jobs.legislature(run, 10)):
        one, two = (in_fresh_process(_fit, run, shape, n, cores=n) for n in (1, 2))
        serial = 1 - one["shared"] / one["engine"]
        ceiling = 1 / (serial + (1 - serial) / _MANY_CORES)
        shares = {"engine": [f"{serial:.1%}", report.times(ceiling)], "`estimate`": ["", ""]}
        for part, cells in shares.items():
            gain = one[part] / two[part]
            seconds = [report.seconds(one[part]), report.seconds(two[part])]
            verdict = report.at_least(gain, 1.7)
            rows.append([str(shape), part, *seconds, report.times(gain), verdict, *cells])
    header = ["votes", "timed", "one thread", "two", "gain", "target", "serial share"]
    return report.table([*header, f"ceiling on {_MANY_CORES} cores"], rows)


def _fit(run: Run, shape: jobs.Shape, threads: int) -> dict[str, float]:
    case, runs = shape.case(), []
    for _ in range(run.repeats(3)):
        with internals.clocked_steps() as clock:
            seconds, fit = timed(lambda: case.estimate(EM(threads=threads)))
        runs.append({"`estimate`": seconds, "engine": fit.engine_seconds, "shared": clock.seconds})
    return {part: statistics.median(each[part] for each in runs) for part in runs[0]}
