"""From coded votes in any order to sparse rows. Every index is checked, as it came from data.

A *line* is a subject, or in a dynamic model a subject in one term. A *choice* is one response to
one item in one term, numbered in order of item. All sorting is by counting, so time is linear.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

ctypedef fused integer:
    int32_t
    int64_t

cdef enum:
    MISSING = 255


cdef inline int _check(int64_t index, Py_ssize_t size) except -1 nogil:
    if index < 0 or index >= size:
        raise ValueError("an index is out of range")
    return 0


cdef int _check_offsets(const int64_t[::1] offsets, Py_ssize_t size) except -1:
    cdef Py_ssize_t i
    _check(0, offsets.shape[0])
    for i in range(offsets.shape[0]):
        _check(offsets[i], size + 1)
        if i and offsets[i] < offsets[i - 1]:
            raise ValueError("offsets fall")
    return 0


cdef int _check_same(Py_ssize_t one, Py_ssize_t other) except -1:
    if one != other:
        raise ValueError("arrays differ in length")
    return 0


def look_up(const int32_t[::1] table, const int32_t[::1] indices, int32_t[::1] out=None):
    """`table[indices]`, without NumPy's copy of the indices in 64 bits. `out` may be `indices`."""
    if out is None:
        out = np.empty(indices.shape[0], np.int32)
    _check_same(indices.shape[0], out.shape[0])
    cdef Py_ssize_t i
    with nogil:
        for i in range(indices.shape[0]):
            _check(indices[i], table.shape[0])
            out[i] = table[indices[i]]
    return np.asarray(out)


def tally(const int32_t[::1] keys, Py_ssize_t n_keys):
    """How often each key occurs."""
    counts_array = np.zeros(n_keys, np.int64)
    cdef int64_t[::1] counts = counts_array
    cdef Py_ssize_t i
    with nogil:
        for i in range(keys.shape[0]):
            _check(keys[i], n_keys)
            counts[keys[i]] += 1
    return counts_array


def scatter(
    const int32_t[::1] keys, const int64_t[::1] starts, const integer[::1] values,
    const int32_t[::1] others=None,
):
    """`values` and any `others` in order of their keys, stably. `starts` is where each key's
    begin."""
    cdef Py_ssize_t i, n = keys.shape[0]
    cdef bint has_others = others is not None
    _check_same(n, values.shape[0])
    if has_others:
        _check_same(n, others.shape[0])
    result = np.empty_like(values), np.empty(n * has_others, np.int32)
    cdef integer[::1] moved = result[0]
    cdef int32_t[::1] others_moved = result[1]
    cdef int64_t[::1] cursors = np.array(starts)
    cdef int64_t place
    with nogil:
        for i in range(n):
            _check(keys[i], cursors.shape[0])
            place = cursors[keys[i]]
            _check(place, n)
            cursors[keys[i]] = place + 1
            moved[place] = values[i]
            if has_others:
                others_moved[place] = others[i]
    return result


def rises_by_line(const int32_t[::1] lines, const int32_t[::1] choices, Py_ssize_t n_lines):
    """Whether each line's choices come in order already."""
    _check_same(lines.shape[0], choices.shape[0])
    cdef int32_t[::1] last = np.zeros(n_lines, np.int32)
    cdef Py_ssize_t i
    cdef bint rises = True
    with nogil:
        for i in range(lines.shape[0]):
            _check(lines[i], n_lines)
            if choices[i] < last[lines[i]]:
                rises = False
                break
            last[lines[i]] = choices[i]
    return rises


def deduplicate(
    int64_t[::1] offsets,
    int32_t[::1] choices,
    const int64_t[::1] latest,
    const int32_t[::1] item_of,
    const uint8_t[::1] value_of,
    int64_t[::1] kept_out,
    int64_t[:, ::1] conflicts_out,
):
    """Leave one vote for each line and item, in place, and add those left to `kept_out`.

    `latest` may be None. Returns the counts of exact repeats, of votes that a later one replaced,
    and of conflicts, of which the first are written to `conflicts_out` as (line, item).
    """
    cdef bint has_latest = latest is not None
    _check_offsets(offsets, choices.shape[0])
    _check_same(item_of.shape[0], value_of.shape[0])
    _check_same(item_of.shape[0], kept_out.shape[0])
    _check_same(conflicts_out.shape[1], 2)
    if has_latest:
        _check_same(choices.shape[0], latest.shape[0])
    cdef Py_ssize_t line, i = offsets[0], k, first, best, end, n_kept = 0
    cdef int64_t repeats = 0, replaced = 0, conflicts = 0
    cdef int32_t item, choice
    cdef uint8_t value
    cdef bint is_conflict
    with nogil:
        for k in range(choices.shape[0]):
            _check(choices[k], item_of.shape[0])
        offsets[0] = 0
        for line in range(offsets.shape[0] - 1):
            end = offsets[line + 1]
            while i < end:
                first = best = i
                item = item_of[choices[i]]
                i += 1
                while i < end and item_of[choices[i]] == item:
                    if not has_latest or latest[i] > latest[best]:
                        best = i
                    elif latest[i] == latest[best] and value_of[choices[i]] != MISSING:
                        best = i
                    i += 1
                choice = choices[best]
                if i - first > 1:
                    is_conflict = False
                    for k in range(first, i):
                        value = value_of[choices[k]]
                        if k == best or value == MISSING:
                            continue
                        if value == value_of[choice]:
                            repeats += 1
                        elif has_latest and latest[k] < latest[best]:
                            replaced += 1
                        else:
                            is_conflict = True
                    if is_conflict and conflicts < conflicts_out.shape[0]:
                        conflicts_out[conflicts, 0] = line
                        conflicts_out[conflicts, 1] = item
                    conflicts += is_conflict
                kept_out[choice] += 1
                choices[n_kept] = choice
                n_kept += 1
            offsets[line + 1] = n_kept
    return repeats, replaced, conflicts


def mark_neighbours(
    const int64_t[::1] offsets,
    const int32_t[::1] choices,
    const uint8_t[::1] is_marked,
    uint8_t[::1] found_out,
):
    """Set `found_out` at every choice of each run that holds a marked one."""
    _check_offsets(offsets, choices.shape[0])
    _check_same(is_marked.shape[0], found_out.shape[0])
    cdef Py_ssize_t run, i
    cdef uint8_t has_marked
    with nogil:
        for run in range(offsets.shape[0] - 1):
            has_marked = 0
            for i in range(offsets[run], offsets[run + 1]):
                _check(choices[i], is_marked.shape[0])
                has_marked |= is_marked[choices[i]]
            if has_marked:
                for i in range(offsets[run], offsets[run + 1]):
                    found_out[choices[i]] = 1


def count_by_term(
    const int64_t[::1] offsets,
    const int32_t[::1] choices,
    const int32_t[::1] term_of,
    const int64_t[::1] cell_offsets,
    const int32_t[::1] cell_terms,
    Py_ssize_t n_terms,
):
    """The votes of each line in each of its terms. A choice of term -1 is not counted."""
    _check_offsets(offsets, choices.shape[0])
    _check_offsets(cell_offsets, cell_terms.shape[0])
    _check_same(offsets.shape[0], cell_offsets.shape[0])
    counts_array = np.zeros(cell_terms.shape[0], np.int64)
    cdef int64_t[::1] counts = counts_array
    cdef int64_t[::1] by_term = np.zeros(n_terms + 1, np.int64)
    cdef Py_ssize_t line, i
    cdef int64_t slot
    with nogil:
        for line in range(offsets.shape[0] - 1):
            for i in range(offsets[line], offsets[line + 1]):
                _check(choices[i], term_of.shape[0])
                slot = <int64_t>term_of[choices[i]] + 1
                _check(slot, n_terms + 1)
                by_term[slot] += 1
            for i in range(cell_offsets[line], cell_offsets[line + 1]):
                _check(cell_terms[i], n_terms)
                counts[i] = by_term[cell_terms[i] + 1]
                by_term[cell_terms[i] + 1] = 0
    return counts_array


def decode(
    const int64_t[::1] offsets,
    int32_t[::1] choices,
    const int32_t[::1] item_of,
    const uint8_t[::1] value_of,
):
    """Overwrite choices with their items, leaving out those of item -1.

    Returns the values that go with the items, and each line's count of them.
    """
    _check_offsets(offsets, choices.shape[0])
    _check_same(item_of.shape[0], value_of.shape[0])
    values_array = np.empty(choices.shape[0], np.uint8)
    counts_array = np.empty(offsets.shape[0] - 1, np.int64)
    cdef uint8_t[::1] values = values_array
    cdef int64_t[::1] counts = counts_array
    cdef Py_ssize_t line, i, before, n_kept = 0
    cdef int32_t choice, item
    with nogil:
        for line in range(offsets.shape[0] - 1):
            before = n_kept
            for i in range(offsets[line], offsets[line + 1]):
                choice = choices[i]
                _check(choice, item_of.shape[0])
                item = item_of[choice]
                choices[n_kept] = item
                values[n_kept] = value_of[choice]
                n_kept += item >= 0
            counts[line] = n_kept - before
    return values_array[:n_kept], counts_array
