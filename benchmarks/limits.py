"""The stand-in API's fixed window, with the limit learned from its headers or configured."""

import math
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import demo_api, folder_with_users, get_json, paceline, print_table


def run(jobs: int, limit: int, window_s: int, configured: bool) -> tuple[object, ...]:
    headers = "--no-headers" if configured else "--headers"
    told = ("--limit", f"{limit}/{window_s}s") if configured else ()
    with (
        demo_api("--limit", limit, "--window", window_s, "--latency", 0.02, headers) as api,
        folder_with_users(jobs) as folder,
    ):
        paceline(folder, "send", "users.jsonl", "--to", f"{api}/create-user", *told)
        seen = get_json(f"{api}/users")
    took_s = seen["last_accepted_at"] - seen["first_call_at"]
    least_s = (math.ceil(jobs / limit) - 1) * window_s
    how = "configured; the API is silent" if configured else "not configured; quota headers"
    name = f"{jobs} jobs at {limit} per {window_s} s"
    return name, how, f"{took_s:.1f} s", f"{least_s} s", f"{took_s / least_s:.3f}", seen["rejected"]


def main() -> None:
    cases = ((10, 2, 30, False), (500, 50, 4, True))
    header = ("workload", "limit", "time", "least possible", "ratio", "rejected calls")
    with ThreadPoolExecutor() as threads:  # Each mostly waits.
        print_table(header, threads.map(lambda case: run(*case), cases))
