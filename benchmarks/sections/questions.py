"""Crosstabs, differences, regressions and the check of items by group, against a known truth."""

import numpy as np

from benchmarks import report
from benchmarks.calibration import questions
from benchmarks.fitting import over_seeds
from benchmarks.measure import Run


def measure(run: Run) -> str:
    polls = list(questions.POLLS)[: 1 if run.quick else None]
    answers = over_seeds(run, questions.ask, [(poll,) for poll in polls], 30)
    jobs = [(1.0, "south"), (1.0, "party"), (0.5, "south"), (0.0, "party")][
        : 1 if run.quick else None
    ]
    rows = []
    for (shift, label), runs in zip(jobs, over_seeds(run, questions.flags, jobs, 12), strict=True):
        shifted, sound = np.mean(runs, axis=0)
        met = report.verdict(sound <= questions.MOST_FALSE_FLAGS)
        target = f"at most {questions.MOST_FALSE_FLAGS:.0%}: {met}"
        rows.append(
            [f"{shift:g} for the {label}", str(len(runs)), f"{shifted:.1%}", f"{sound:.1%}", target]
        )
    header = [
        "`dif`: two of 15 items shift by",
        "runs",
        "those flagged",
        "others flagged",
        "target",
    ]
    return (
        f"{questions.table(dict(zip(polls, answers, strict=True)))}\n\n{report.table(header, rows)}"
    )
