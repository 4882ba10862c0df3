"""How the votes of a version differ from those of its base."""

from libc.stdint cimport int32_t, int64_t, uint8_t


cdef inline int64_t _key(int32_t point, int32_t answer) noexcept nogil:
    return <int64_t>point << 32 | answer


def match_votes(
    const int32_t[::1] points, const int32_t[::1] answers,
    const int32_t[::1] base_points, const int32_t[::1] base_answers,
    const int32_t[::1] new_point, const int32_t[::1] new_answer,
    uint8_t[::1] is_added, uint8_t[::1] is_removed,
):
    """Clear `is_added` for the votes that the base has, and set `is_removed` for its others.

    The version's votes ascend. `new_point` and `new_answer` renumber the base's, and a vote of
    theirs that has no number, or -1, is left out.
    """
    cdef Py_ssize_t count = points.shape[0], i, at = 0, low, high
    if not (answers.shape[0] == is_added.shape[0] == count
            and base_points.shape[0] == base_answers.shape[0] == is_removed.shape[0]):
        raise ValueError("arrays differ in length")
    cdef int64_t wanted
    with nogil:
        for i in range(base_points.shape[0]):
            if not (0 <= base_points[i] < new_point.shape[0]
                    and 0 <= base_answers[i] < new_answer.shape[0]):
                continue
            wanted = _key(new_point[base_points[i]], new_answer[base_answers[i]])
            if wanted < 0:
                continue
            # It is nearly always the one after the last.
            if at == count or _key(points[at], answers[at]) != wanted:
                low, high = 0, count
                while low < high:
                    at = (low + high) // 2
                    if _key(points[at], answers[at]) < wanted:
                        low = at + 1
                    else:
                        high = at
                at = low
            if at < count and _key(points[at], answers[at]) == wanted:
                is_added[at] = False
                at += 1
            else:
                is_removed[i] = True
