"""Each section measures one thing and returns Markdown for its place in docs/performance.md."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.measure import Run
from benchmarks.sections import (
    billion,
    calibration,
    classes,
    cluster,
    defaults,
    em,
    features,
    gibbs,
    guessing,
    kernels,
    loading,
    mixing,
    occurrences,
    queries,
    questions,
    references,
    refresh,
    scale,
    threads,
    traits,
    trends,
    unfolding,
)


class Section(NamedTuple):
    measure: Callable[[Run], str]
    cores: int | None = None  # all by default
    needs_public: bool = False


SECTIONS = {
    "em": Section(em.measure, cores=1, needs_public=True),
    "gibbs": Section(gibbs.measure, cores=1, needs_public=True),
    "mixing": Section(mixing.measure, cores=1, needs_public=True),
    "accuracy": Section(references.measure, needs_public=True),
    "guessing": Section(guessing.measure, cores=1),
    "classes": Section(classes.measure_speed, cores=1, needs_public=True),
    "class_accuracy": Section(classes.measure_accuracy, cores=1, needs_public=True),
    "occurrences": Section(occurrences.measure_speed, cores=1, needs_public=True),
    "occurrence_memory": Section(occurrences.measure_memory, needs_public=True),
    "occurrence_calibration": Section(occurrences.measure_calibration),
    "unfolding": Section(unfolding.measure, needs_public=True),
    "traits": Section(traits.measure, needs_public=True),
    "calibration": Section(calibration.measure),
    "questions": Section(questions.measure),
    "trends": Section(trends.measure, needs_public=True),
    "defaults": Section(defaults.measure, needs_public=True),
    "kernels": Section(kernels.measure, cores=1),
    "threads": Section(threads.measure),
    "job": Section(scale.measure_growth),
    "refresh": Section(refresh.measure),
    "large": Section(scale.measure_large),
    "billion": Section(billion.measure),
    "features": Section(features.measure, needs_public=True),
    "load": Section(loading.measure),
    "queries": Section(queries.measure),
    "cluster": Section(cluster.measure),
}
