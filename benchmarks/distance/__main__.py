import sys

from benchmarks.distance import main

main(sys.argv[1:])
