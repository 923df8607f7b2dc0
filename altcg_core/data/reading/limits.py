"""The largest input that is read, and the largest portions that it is read in."""

MAX_ROWS = 2_000_000_000  # a table's row numbers fit 32 bits
MAX_TEXT_BYTES = 200 * 10**9  # one CSV or JSON Lines file, unpacked
MAX_ROW_BYTES = 2_000_000
HEADER_LINES = 50  # how far down a CSV file its header may be
MAX_ODD_LINES = 100_000  # missing cells in a CSV file, counted over its blank lines

PIECE_BYTES = 16 * 2**20  # files that are read together, unless one alone is larger
SEGMENT_ROWS = 2_000_000  # of a log, sorted in memory
