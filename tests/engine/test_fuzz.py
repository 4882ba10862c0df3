"""Every entry point of the kernels, with valid arguments of which a few are spoiled.

The outcome is a result or a refusal, never a crash. `make fuzz` runs many more examples under
bounds checks and AddressSanitizer, which also see the faults that happen not to crash.
"""

from contextlib import suppress
from functools import lru_cache
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.kernels import Toy

from sqlirt.engine import kernels
from sqlirt.engine.arrays import as_state
from sqlirt.engine.kernels import diagnostics, gauge, history, items, occurrences
from sqlirt.engine.priors import LearnedItems

# A failed bounds check in code that holds no GIL is printed and not raised.
pytestmark = pytest.mark.filterwarnings(
    "error::pytest.PytestUnraisableExceptionWarning", "ignore::RuntimeWarning"
)

FLOATS = [np.nan, np.inf, -np.inf, 0, -1, 1e30, -1e30, 1e-42]
WHOLE = [0, 1, 2, -1, 9, 101, 127, 255, 1000, -(2**31), 2**31 - 1, 2**63 - 1]
SHAPES = st.tuples(
    st.sampled_from(["probit", "logit"]),
    st.sampled_from([2, 3, 6, 101]),
    st.sampled_from([1, 1, 2, 3, 8]),
    st.sampled_from([2, 17, 150]),
    st.sampled_from([1, 5, 33]),
)


@lru_cache(maxsize=8)
def valid_calls(build, shape):
    passes = kernels.load_passes(build)
    toy = Toy(passes, *shape)
    block, link, kernel, theta, values = toy.block, toy.link, toy.kernel, toy.theta, toy.values
    (rows, d), (count, size), subjects = theta.shape, values.shape, block.n_subjects
    ones, slots, prior = np.ones, block.n_slots, (toy.prior_mean, toy.prior_precision, toy.weights)
    state, row_state = as_state(values, 0.2), as_state(theta, 0.2).astype("f4")
    learned, records = LearnedItems(d, 2.0, False, toy.terms, 3), kernel.records(values)
    precisions, hyperprior = (
        learned.precisions(learned.start()),
        learned.hyperprior(learned.start()),
    )
    exact, averaged = ones((slots, kernel.exact_sums_size)), ones((slots, kernel.sums_size))
    squares, covariance = np.tile(np.eye(d), (4, rows, 1, 1)), np.tile(np.eye(size), (count, 1, 1))
    row_eras, eras = np.arange(rows, dtype="i4") % 3, np.arange(count, dtype="i4") % 3
    maps, noise = np.tile(np.eye(d + 1), (3, 2, 1, 1)), ones(gauge.noise_needed(3, d))
    of_rows = (theta, squares, *prior, toy.follows, row_eras, 3)
    of_items = (values, values, covariance, toy.n_levels, eras, 3, d)
    proposing = (exact, values, precisions, 0.5, covariance, ones(count), ones(values.size))
    draws, final = toy.rng.random((2, 16), "f4"), ones((slots, kernel.final_sums_size))

    nodes = passes.NODES_AT_ONCE
    table, counts, line = (
        -toy.rng.random((slots, nodes), "f4"),
        ones((slots, nodes)),
        theta[:, :1].copy(),
    )
    flat = Toy(passes, *shape[:2], 1, *shape[3:])
    moves = ones(subjects), ones(rows), ones(subjects), ones(subjects, "u1")
    binary, places = Toy(passes, shape[0], 2, 1, *shape[3:]), np.arange(count, dtype="i4")
    path = binary.theta, binary.values, ones((rows, 1, 1)), binary.prior_mean, prior[1]
    path_of_items = (np.tile(np.eye(2), (count, 1, 1)), eras, np.tile(np.eye(3), (3, 2, 1, 1)),
                     0.5, *ones((2, rows + 2 * count)), ones((3, 2)) / 9, np.nan)  # fmt: skip

    def through_passes(*arguments):
        made = passes.Block(*arguments)
        if made.n_slots < 1e6:
            passes.sum_by_row(made, ones((made.n_slots, 4), "f4"))
        passes.weigh_items(made, link, records, theta, toy.weights, exact.copy())

    full = Toy(passes, shape[0], 2, 1, shape[3], 31, fewest=0.9)
    long = Toy(passes, shape[0], min(shape[1], 3), 1, 400, shape[4], fewest=0.5)

    def in_runs(*arguments):
        passes.propagate(
            passes.Block(*arguments), link, full.kernel.records(as_state(full.values, 0.2)),
            as_state(full.theta, 0.2).astype("f4"), full.prior_mean, *prior[1:], True, 1e-3,
            ones((rows, 1)), ones((4, rows, 1, 1)), ones((62, full.kernel.final_sums_size)),
        )  # fmt: skip

    def in_bundles(*arguments):
        lines, made = (long.block.n_slots, nodes), passes.Block(*arguments)
        of_rows = long.prior_mean, long.prior_precision, long.weights
        passes.integrate(made, -ones(lines, "f4"), -5.0, 0.15, *of_rows, ones(lines))
        passes.sum_by_row(made, ones((lines[0], 4), "f4"))
        passes.sum_by_slot(made, ones((400, 4), "f4"))
        made.part(1, made.n_rows)

    def through_items(*arguments):
        made = items.Items(*arguments)
        made.records(state), made.newton(averaged, state, precisions, 0.5), made.propose(*proposing)

    def by_item(sums, exact_sums):
        kernel.newton(sums, state, precisions, 0.5)
        kernel.propose(exact_sums, *proposing[1:])

    return {
        "Block": (through_passes, *toy.block_arguments),
        "propagate": (passes.propagate, block, link, kernel.records(state), row_state, *prior,
                      True, 1e-3, theta, squares, final),
        "sample_rows": (passes.sample_rows, block, link, records, theta, squares[0], *prior,
                        ones(subjects), ones(theta.size), ones(subjects), ones(subjects, "u1"),
                        exact),
        "weigh_items": (passes.weigh_items, block, link, records, theta, toy.weights, exact),
        "tally": (passes.tally, block, link, records, theta, toy.weights, ones((rows, 2)),
                  ones((slots, 4))),
        "integrate": (passes.integrate, block, table, -5.0, 0.15, line, *prior[1:], counts,
                      ones((rows, nodes), "f4")),
        "classify": (passes.classify, block, table, ones(nodes, "f4"), 5, toy.weights, counts,
                     ones((rows, nodes), "f4"), 2 * np.arange(rows + 1), toy.rng.random(2 * rows)),
        "classify side by side": (passes.classify, block, table, ones(nodes, "f4"),
                                  nodes // passes.MIXTURES_AT_ONCE, toy.weights, counts, None,
                                  None, None, True),
        "row_scores": (passes.row_scores, block, ones((rows, nodes), "f4"),
                       ones((slots, 4, nodes), "f4")),
        "propagate in runs": (in_runs, *full.block_arguments),
        "integrate in bundles": (in_bundles, *long.block_arguments),
        "products_with_last": (lambda *past: history.products_with_last(past), state, state),
        "weighted_sum": (lambda a, b, weights: history.weighted_sum((a, b), weights), row_state,
                         row_state, ones(2)),
        "smooth_careers": (passes.smooth_careers, block, line, prior[1], ones(rows), ones(rows)),
        "tabulate": (passes.tabulate, link, flat.kernel.records(flat.values), toy.levels,
                     np.linspace(-5, 5, nodes, dtype="f4"), ones(len(flat.values))),
        "count_nodes": (passes.count_nodes, block, table, -5.0, 0.15, line, toy.weights, counts),
        "sample_rows from a table": (passes.sample_rows, block, link, table, line,
                                     ones((rows, 1, 1)), line.copy(), *prior[1:], *moves, counts,
                                     -5.0, 0.15),
        "newton and propose by item": (by_item, ones((count, size + size**2)),
                                       ones((count, size + 1))),
        "sum_by_row": (passes.sum_by_row, block, ones((slots, 4), "f4")),
        "sum_by_slot": (passes.sum_by_slot, block, ones((rows, 4), "f4")),
        "item_spans": (passes.item_spans, block, row_eras),
        "votes_among": (passes.votes_among, block, toy.follows, eras == 1),
        "panel_entries": (passes.panel_entries, binary.block, places),
        "Panels": (passes.Panels, binary.block, places),
        "follow_path": (passes.follow_path, passes.Panels(binary.block, places), link, *path,
                        None, None, *path_of_items),
        "follow_path with groups": (passes.follow_path,
                                    passes.Panels(binary.block.as_static(), places), link, *path,
                                    row_eras.astype("i1"), ones((2, 2)), *path_of_items),
        "cleared": (lambda lines: passes.cleared((lines, 4)), 3),
        "exact_forces": (passes.exact_forces, passes.Panels(binary.block, places), link, *path[:2],
                         *path_of_items[1:4]),
        "Items": (through_items, *toy.item_arguments),
        "records": (kernel.records, state),
        "newton": (kernel.newton, averaged, state, precisions, 0.5, 0.3),
        "turn": (kernel.turn, values, precisions, 0.5, ones(count)),
        "log_posteriors": (kernel.log_posteriors, exact, values, precisions, 0.5),
        "widen": (kernel.widen, final, state, covariance),
        "propose": (kernel.propose, *proposing),
        "accept": (kernel.accept, exact, values, precisions, 0.5,
                   ones(count), *kernel.propose(*proposing), ones(count), ones(count, "u1")),
        "row_moments": (gauge.row_moments, *of_rows),
        "item_moments": (gauge.item_moments, *of_items),
        "noise_needed": (gauge.noise_needed, 3, d),
        "find_maps": (gauge.find_maps, gauge.row_moments(*of_rows)[0].sum(0),
                      gauge.item_moments(*of_items), precisions.copy(), hyperprior,
                      np.array([0, 1, 3]), False, True, 1, noise, noise),
        "solve_roots": (gauge.solve_roots, gauge.item_moments(*of_items), ones((3, 2))),
        "map_rows": (gauge.map_rows, theta, maps, row_eras),
        "map_items": (gauge.map_items, values, toy.n_levels, maps, eras),
        "advance_rows": (gauge.advance_rows, row_state, theta, squares[0], maps, row_eras),
        "advance_items": (gauge.advance_items, state, values, covariance, toy.n_levels, maps, eras),
        "multiply": (occurrences.multiply, *toy.block_arguments[:3], ones(count), ones(rows), True),
        "transfer": (occurrences.transfer, ones((12, 12, 2)), -3 * ones(2), ones(2) / 2,
                     np.outer([0, 0, 0.1, 0, 0.1], ones(rows)), ones((2, rows)), True),
        "diagnose": (diagnostics.diagnose, draws, np.argsort(draws), ones((2, 2)), ones(31), 4),
    }  # fmt: skip


def spoiled(argument, pick):
    if isinstance(argument, int):  # a count past 1,000 may be valid, and merely slow
        return pick([value for value in WHOLE if value <= 1000])
    if isinstance(argument, float):
        return pick(FLOATS)
    if not isinstance(argument, np.ndarray) or not argument.size:
        return argument
    fault = pick(["one value", "one value", "all values", "length", "length", "kind"])
    if fault == "kind":
        return pick([None, argument[None], argument[::-1], argument != 0, "text"])
    if fault == "length":
        axis = pick(range(argument.ndim))
        length = argument.shape[axis]
        length = pick([0, 1, length - 1, length + 1, 2 * length])
        return argument.take(range(length), axis, mode="wrap")
    value = np.array(pick(FLOATS if argument.dtype.kind == "f" else WHOLE)).astype(argument.dtype)
    places = [0, argument.size // 2, -1] if fault == "one value" else [slice(None)]
    argument.flat[pick(places)] = value
    return argument


ENTRY_POINTS = list(valid_calls(kernels.SUPPORTED[0], ("probit", 2, 1, 2, 1)))


@pytest.mark.parametrize("name", ENTRY_POINTS)
@given(st.sampled_from(kernels.SUPPORTED), SHAPES, st.integers(0, 2**32).map(Random))
def test_a_result_or_a_refusal(name, build, shape, random):
    function, *valid = valid_calls(build, shape)[name]

    def fresh():
        return [part.copy() if isinstance(part, np.ndarray) else part for part in valid]

    function(*fresh())
    for _ in range(5):
        arguments = fresh()
        for place in random.sample(range(len(valid)), min(random.choice([1, 1, 2, 3]), len(valid))):
            arguments[place] = spoiled(arguments[place], random.choice)
        with suppress(ValueError, TypeError):
            function(*arguments)


def test_no_entry_point_is_left_out():
    owners = kernels.passes, items, items.Items, gauge, diagnostics, history, occurrences
    names = {name for owner in owners for name, value in vars(owner).items() if callable(value)}
    assert {name for name in names if not name.startswith("_")} == {
        name.partition(" ")[0] for name in ENTRY_POINTS
    }
