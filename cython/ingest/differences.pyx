"""How the votes of a version differ from those of its base."""

from libc.stdint cimport int32_t, int64_t, uint8_t


def match_votes(
    const int64_t[::1] offsets, const int32_t[::1] answers, int64_t first_point,
    const int32_t[::1] base_points, const int32_t[::1] base_answers,
    const int32_t[::1] new_point, const int32_t[::1] new_answer,
    uint8_t[::1] is_added, uint8_t[::1] is_removed,
):
    """Clear `is_added` for the votes that the base has, and set `is_removed` for its others.

    The version's answers ascend for each of a run of points. `new_point` and `new_answer` renumber
    the base's, and a vote of theirs that has no number, or -1, or another point, is left out.
    """
    cdef Py_ssize_t n_points = offsets.shape[0] - 1, i
    cdef int64_t at = 0, point, low, high, end
    cdef int32_t wanted
    if not (answers.shape[0] == is_added.shape[0]
            and base_points.shape[0] == base_answers.shape[0] == is_removed.shape[0]):
        raise ValueError("arrays differ in length")
    for i in range(n_points):
        if not 0 <= offsets[i] <= offsets[i + 1] <= answers.shape[0]:
            raise ValueError("the offsets do not ascend within the votes")
    if first_point < 0:
        raise ValueError("the first point is negative")
    with nogil:
        for i in range(base_points.shape[0]):
            if not (0 <= base_points[i] < new_point.shape[0]
                    and 0 <= base_answers[i] < new_answer.shape[0]):
                continue
            point, wanted = new_point[base_points[i]] - first_point, new_answer[base_answers[i]]
            if wanted < 0 or not 0 <= point < n_points:
                continue
            low, end = offsets[point], offsets[point + 1]
            # It is nearly always the one after the last.
            if not (low <= at < end and answers[at] == wanted):
                high = end
                while low < high:
                    at = (low + high) // 2
                    if answers[at] < wanted:
                        low = at + 1
                    else:
                        high = at
                at = low
            if at < end and answers[at] == wanted:
                is_added[at] = False
                at += 1
            else:
                is_removed[i] = True
