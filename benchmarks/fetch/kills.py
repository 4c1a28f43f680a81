"""Kills a parent-and-children export again and again, and counts the pages that it repeats."""

import subprocess
import time
from collections import defaultdict
from contextlib import closing
from random import Random

from benchmarks.fetch import servers
from benchmarks.fetch.children import fetch_command, shop
from benchmarks.fetch.exports import read_output
from benchmarks.harness import folder_with_users, print_table
from benchmarks.peers.servers import Logged, limited, logged_calls
from paceline import Client

PER_S, USERS, KILLS = 50, 1000, 10


def main() -> None:
    (users, orders), rng, killed_at = shop(USERS), Random(1), []
    in_flight = 0
    with (
        folder_with_users(0) as folder,
        servers.json_server(folder, users, orders) as direct,
        limited(folder, direct, PER_S) as url,
    ):
        command, quiet = fetch_command(url), subprocess.DEVNULL
        for _ in range(KILLS):
            until = len(logged_calls(folder)) + rng.randint(20, USERS // KILLS)
            with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as process:
                while len(logged_calls(folder)) < until and process.poll() is None:
                    time.sleep(0.005)
                process.kill()
                killed_at.append(time.time())
            with closing(Client(folder=folder)) as client:
                in_flight += client.status().counts.running
            if (folder / "out.jsonl").exists():
                raise RuntimeError("a fetch that was to be killed has left a file")
        subprocess.run(command, cwd=folder, stdout=quiet, stderr=quiet, check=True)
        if read_output(folder) != orders:
            raise RuntimeError("the file differs from the server's orders")
        answers: defaultdict[str, list[Logged]] = defaultdict(list)
        for call in logged_calls(folder):
            answers[call.path] += [call] * (call.status != 429)
    lost = [call for calls in answers.values() for call in calls[:-1]]
    ages_s = [min(at for at in killed_at if at > c.began_at - 0.5) - c.ended_at for c in lost]
    oldest = f"{1000 * max(0, *ages_s, 0):.0f}"
    print_table(
        (
            "kills",
            "pages",
            "orders, all there in order",
            "in flight at a kill",
            "repeated",
            "oldest answer lost (ms)",
        ),
        [(KILLS, f"{len(answers):,}", f"{len(orders):,}", in_flight, len(lost), oldest)],
    )
