"""What each row's own votes say of it, with its prior divided out."""

from sqlirt.data.evidence import Evidence
from sqlirt.engine.identify.conventions import Frame
from sqlirt.engine.methods.em.solution import Solution
from sqlirt.engine.summary import Summary


def measure_evidence(solution: Solution, frame: Frame, summary: Summary) -> Evidence:
    return Evidence(summary.term_errors)
