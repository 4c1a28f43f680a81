"""Time and memory with ten times the jobs, and ten times the lanes."""

from benchmarks.harness import PACELINE, folder_with_users, print_table
from benchmarks.peers.environment import open_api
from benchmarks.processes import cpu_s, run_measured
from benchmarks.throughput.ours import up


def send(jobs: int, *options: str) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the largest process."""
    with open_api() as api, folder_with_users(jobs) as folder:
        used = run_measured([PACELINE, "send", "users.jsonl", "--to", api, *options], folder)
        return used.seconds, used.peak_mb


def compare(what: str, size: int, *options: str) -> tuple[str, ...]:
    (small_s, small_mb), (large_s, large_mb) = send(size, *options), send(10 * size, *options)
    return (
        f"{size:,} to {10 * size:,} {what}",
        f"{small_s:.1f} to {large_s:.1f} s ({large_s / small_s:.1f} times)",
        f"{small_mb:.0f} to {large_mb:.0f} MB ({large_mb / small_mb:.2f} times)",
    )


def watch(keys: int) -> tuple[float, float]:
    """The CPU seconds of a running `paceline up`, and of the `send` that watches it deliver."""
    with open_api() as api, folder_with_users(keys) as folder, up(folder, api) as service:
        before_s = cpu_s(service.pid)
        used = run_measured(
            [PACELINE, "send", "users.jsonl", "--to", "users", "--key", "id"], folder
        )
        return cpu_s(service.pid) - before_s, used.cpu_s


def compare_watched(keys: int) -> None:
    parts = zip(
        ("`paceline up`", "the `send` that watches"), watch(keys), watch(10 * keys), strict=True
    )
    print_table(
        (f"{keys:,} to {10 * keys:,} keys, of one job each", "CPU"),
        (
            (name, f"{few:.1f} to {many:.1f} s ({many / few:.1f} times)")
            for name, few, many in parts
        ),
    )


def main() -> None:
    cases = (("jobs", 20_000), ("lanes, of one job each", 1_000, "--key", "id"))
    print_table(("`paceline send`", "time", "largest process"), (compare(*case) for case in cases))
    print()
    compare_watched(2_000)
