"""What this processor can run. It is asked before any build of the passes is loaded."""

cdef extern from "passes/processor.h":
    int widest_lanes()


def supported_lanes():
    return widest_lanes()
