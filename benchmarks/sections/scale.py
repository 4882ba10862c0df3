"""The whole job, from a table to a published version: its parts, its memory and its growth."""

from benchmarks import jobs, report
from benchmarks.accuracy import as_reference, compare
from benchmarks.jobs import Job, Shape, whole_job
from benchmarks.measure import Run
from sqlirt import Auto

_HEADER = ["job", "votes", "time", "read", "fit", "write", "peak memory", "r with the truth"]
_MOST_GROWTH = 12
_MEMORY_LIMIT = 1.5  # GB


def measure_growth(run: Run) -> str:
    def chamber(terms: int) -> Shape:
        return Shape("legislature", 100, 50 if run.quick else 1000, terms=terms)

    pairs = {
        "subjects": (jobs.survey(run, 1), jobs.survey(run, 10)),
        "items": (jobs.legislature(run, 1), jobs.legislature(run, 10)),
        "terms": (chamber(10), chamber(100)),
    }
    rows, growth = [], []
    for grown, shapes in pairs.items():
        small, large = (whole_job(run, shape, repeats=3) for shape in shapes)
        rows += [_row(str(shapes[0]), small), _row(str(shapes[1]), large)]
        whole, fit = large.seconds / small.seconds, large.engine_seconds / small.engine_seconds
        verdict = report.at_most(whole, _MOST_GROWTH)
        growth.append([grown, report.times(whole), verdict, report.times(fit)])
    header = ["ten times the", "the job's time", "target", "the fit's alone"]
    return f"{report.table(_HEADER, rows)}\n\n{report.table(header, growth)}"


def measure_large(run: Run) -> str:
    shape, limit = jobs.survey(run, 100), f"{_MEMORY_LIMIT}GB"
    tenth = whole_job(run, jobs.survey(run, 10))
    held, streamed = whole_job(run, shape), whole_job(run, shape, Auto(memory_limit=limit))
    rows = [
        _row(f"{shape}, in memory", held),
        _row(f'the same, `memory_limit="{limit}"`', streamed),
    ]
    a_vote, growth = held.peak_bytes / held.votes, held.seconds / tenth.seconds
    apart = compare(streamed.scores, as_reference(held.scores)).largest_error
    targets = [
        ["bytes a vote in memory", report.figure(a_vote), report.at_most(a_vote, 40, "")],
        [
            "peak memory under the limit",
            report.size(streamed.peak_bytes),
            report.at_most(streamed.peak_bytes / 1e9, _MEMORY_LIMIT, " GB"),
        ],
        [
            "largest difference between the two, in posterior SDs",
            f"{apart:.4f}",
            report.at_most(apart, 0.01, ""),
        ],
        [
            "time in memory, against a tenth of the subjects",
            report.times(growth),
            report.at_most(growth, _MOST_GROWTH),
        ],
    ]
    return f"{report.table(_HEADER, rows)}\n\n{report.table(['', 'measured', 'target'], targets)}"


def _row(title: str, job: Job) -> list[str]:
    parts = (job.seconds, job.read_seconds, job.engine_seconds, job.write_seconds)
    memory, truth = report.size(job.peak_bytes), f"{job.correlation:.4f}"
    return [title, f"{job.votes:,}", *map(report.seconds, parts), memory, truth]
