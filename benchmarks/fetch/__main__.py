import sys

from benchmarks.fetch import main

main(sys.argv[1:])
