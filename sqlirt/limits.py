"""The largest jobs that sqlirt takes on."""

MAX_IDEAL_POINTS = 2_000_000_000  # indices are 32-bit
MAX_ITEMS = 5_000_000
MAX_LEVELS = 101  # a feeling thermometer, 0 to 100
MAX_COUNT = 2_000_000_000  # of one word in one document
MAX_DIMS = 8
MAX_EM_DRAWN = 50_000  # ideal points x dims of which EM stores joint draws
MAX_COEFFICIENTS = 500
MAX_SIMULATED_PAIRS = 10_000_000_000  # of follows or counts, each of which is drawn
MAX_SIMULATED_VOTES = 2_000_000_000  # 9 to 13 bytes each
DEFAULT_LOCK_TIMEOUT = 30.0  # seconds
MAX_FILE_BYTES = 2_000_000_000  # unpacked; all of Voteview's votes take a third of this
MAX_FILE_COLUMNS = 20_000
MAX_FILE_CELLS = 1_000_000_000
MAX_WORKBOOK_CELLS = 100_000_000
MAX_WEIGHT_UNITS = 5  # mean weights of two waves; a design parts them by less, a unit by more
MAX_GROUPS = 1_000  # models that one `by` makes
MAX_ITEM_CELLS = 50_000_000  # items x (dims + most levels - 1)^2
MAX_PAIRED_ITEMS = 200_000  # in the check of local independence
MAX_PAIR_WORK = 40_000_000_000  # its pairs x their subjects: some ten minutes of one core
KEPT_PAIRS = 300_000  # the worst that it keeps: all the pairs of 775 items
MAX_DIF_CELLS = 10_000_000  # items x groups x levels x nodes, and items x groups^2
MAX_REPORT_ROWS = 250_000  # in the table of subjects
MAX_CLASSES = 50
MAX_STARTS = 4_096
MAX_CLASS_RATES = 200_000  # classes x levels of all items
MAX_TYPED_ITEMS = 200  # with a spatial type, whose table has a node for each posterior SD

FEWEST_RESCORED = 20  # votes of a record that the check of ends against the middle judges
