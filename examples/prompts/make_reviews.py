"""Writes reviews.csv, with made-up reviews.

python make_reviews.py [ROWS]
"""

import random
import sys
from pathlib import Path

THINGS = ["pan", "toaster", "chair", "lamp", "kettle", "rug"]
OPINIONS = ["I love this {}", "A great {}", "The {} is perfect"]
OPINIONS += ["Not the {} I ordered", "The {} broke", "I returned the {}"]
ENDINGS = ["to be honest", "once again", "after a day", "in the end"]

pick = random.Random(1).choice
with Path("reviews.csv").open("w") as file:
    print("number,review", file=file)
    for number in range(1, int(sys.argv[1]) + 1 if sys.argv[1:] else 1501):
        print(f"{number},{pick(OPINIONS).format(pick(THINGS))} {pick(ENDINGS)}.", file=file)
