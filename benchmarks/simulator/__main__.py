"""Print how the controller does against each kind of API, as a Markdown table."""

import argparse
from functools import partial
from statistics import mean, median

from benchmarks.simulator import overload, silent, unfriendly
from benchmarks.simulator.cases import HELD_OUT, KINDS, REFERENCE, TUNING, score
from benchmarks.simulator.engine import Engine, Simulation
from benchmarks.simulator.flaky import PATTERNS, slowdown
from benchmarks.simulator.on_the_store import StoreSimulation
from benchmarks.simulator.unfriendly import HELD_OUT_SEEDS, TUNING_SEEDS

REFERENCE_SEEDS = 10
HOP_S = 0.2
GRIDS = {"held-out": HELD_OUT, "tuning": TUNING}
SEEDS = {"held-out": HELD_OUT_SEEDS, "tuning": TUNING_SEEDS}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.simulator", description=__doc__)
    parser.add_argument("--grid", choices=GRIDS, default="held-out")
    parser.add_argument("--only", default="", metavar="TEXT", help="kinds whose name has TEXT")
    parser.add_argument("--store", action="store_true", help="use the claim loop, on SQLite")
    options = parser.parse_args()

    engine = StoreSimulation if options.store else Simulation
    print_limits(options.grid, options.only, engine)
    print_flaky(options.only, engine)
    print_drawn(options.grid, options.only, engine)


def print_limits(grid_name: str, only: str, engine: Engine) -> None:
    run = partial(score, engine=engine)
    print("Each cell: time over the least possible, rejected calls per job.\n")
    print(f"| API | 50 per 4 s | and late wakes | {grid_name}, median | {grid_name}, worst |")
    print("|---|---|---|---|---|")
    for kind in KINDS:
        if only not in kind:
            continue
        reference = [run(kind, REFERENCE, seed) for seed in range(REFERENCE_SEEDS)]
        late = [run(kind, REFERENCE, seed, HOP_S) for seed in range(REFERENCE_SEEDS)]
        grid = [run(kind, size) for size in GRIDS[grid_name]]
        cells = [
            f"{summary(s.time for s in scores):.2f}, {summary(s.waste for s in scores):.3f}"
            for summary, scores in ((mean, reference), (mean, late), (median, grid), (max, grid))
        ]
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)


def print_flaky(only: str, engine: Engine) -> None:
    print("\nWith no limit: how many times slower 5,000 jobs go, as median and worst of 5 seeds.\n")
    print("| Fails | with 429 | with 503 | with 500 |\n|---|---|---|---|")
    for pattern in PATTERNS:
        if only not in pattern:
            continue
        cells = []
        for status in (429, 503, 500):
            ratios = [slowdown(pattern, status, 5000, 0.02, seed, engine) for seed in range(5)]
            cells.append(f"{median(ratios):.1f}, {max(ratios):.1f}")
        print(f"| {pattern} | {' | '.join(cells)} |", flush=True)


def print_drawn(grid_name: str, only: str, engine: Engine) -> None:
    print(f"\nAPIs drawn at random: median and worst of {len(SEEDS[grid_name])} seeds.\n")
    print("| Scenario | Time | Harm | The slowest |\n|---|---|---|---|")
    for name, scenario in (unfriendly.SCENARIOS | overload.SCENARIOS | silent.SCENARIOS).items():
        if only not in name:
            continue
        outcomes = [scenario(seed, engine=engine) for seed in SEEDS[grid_name]]
        time = f"{median(o.time for o in outcomes):.2f}, {max(outcomes).time:.2f}"
        harm = f"{median(o.harm for o in outcomes):g}, {max(o.harm for o in outcomes)}"
        print(f"| {name} | {time} | {harm} | {max(outcomes).api} |", flush=True)


if __name__ == "__main__":
    main()
