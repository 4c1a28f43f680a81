"""`python -m benchmarks.live [PART ...]` runs the named parts, or all of them."""

import sys

from benchmarks.live import main

main(*sys.argv[1:])
