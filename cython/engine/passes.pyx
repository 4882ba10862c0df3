"""Passes over observed votes. This one source is compiled for each instruction set."""

cimport cython

import numpy as np

include "layout.pxi"
include "matrices.pxi"
include "passes/lanes.pxi"
include "passes/links.pxi"
include "passes/walk.pxi"
include "passes/block.pxi"
include "passes/runs.pxi"
include "passes/bundles.pxi"
include "passes/propagate.pxi"
include "passes/tables.pxi"
include "passes/integrate.pxi"
include "passes/classify.pxi"
include "passes/sample.pxi"
include "passes/panels.pxi"
include "passes/hamilton.pxi"
include "passes/tally.pxi"

COVARIANCE_AT, LAG_AT, CURVATURE_AT = ROW_COVARIANCE, ROW_LAG, ROW_CURVATURE
EXCESS_AT, N_ROW_MATRICES = ROW_EXCESS, ROW_MATRICES
PANEL_WIDTH = LANES
