import sys

from benchmarks.batches import main

main(sys.argv[1:])
