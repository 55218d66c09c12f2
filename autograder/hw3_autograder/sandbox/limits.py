"""The limits on one notebook that no setting changes."""

MB = 1 << 20

#: Seconds for one run through a whole notebook, as a multiple of the limit for one statement.
STATEMENTS_PER_NOTEBOOK = 30
#: How often a notebook is started again without a statement that hung or crashed.
RESTARTS = 20
FILE_MB = 20
SCRATCH_MB = 100
SCRATCH_FILES = 1000
OPEN_FILES = 64
MAX_PROCESSES = 16
#: Characters of a cell's output that are kept.
OUTPUT = 2000
