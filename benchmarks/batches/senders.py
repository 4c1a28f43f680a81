"""The two senders: `paceline send` with a target of the caller's, and BullMQ."""

import json
import subprocess
from pathlib import Path

from benchmarks.harness import PACELINE
from benchmarks.peers.environment import node_peers, program

HERE = Path(__file__).parent
TARGET = """
[targets.users]
url = "{url}"
batch = {{ size = 100, items = "items", results = "results" }}
"""


def send(folder: Path, config: str) -> set[int]:
    """Sends users.jsonl. Returns the ids of the rows that are reported as delivered."""
    (folder / "paceline.toml").write_text(config)
    command = [PACELINE, "send", "users.jsonl", "--to", "users", "--results", "results.jsonl"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if not (folder / "results.jsonl").exists():
        raise RuntimeError(f"paceline exited {done.returncode}: {done.stdout}{done.stderr}")
    rows = list(map(json.loads, (folder / "results.jsonl").read_text().splitlines()))
    if any(row["state"] not in ("succeeded", "dead") for row in rows):
        raise RuntimeError(f"paceline left rows waiting: {done.stdout}{done.stderr}")
    return {int(row["input"]["id"]) for row in rows if row["state"] == "succeeded"}


def bullmq(folder: Path, redis_url: str, api_url: str, **settings: str) -> None:
    env = node_peers() | {"API_URL": api_url, "REDIS_URL": redis_url, **settings}
    command = [program("node"), str(HERE / "bullmq.js"), "users.jsonl"]
    subprocess.run(command, cwd=folder, env=env, check=True)
