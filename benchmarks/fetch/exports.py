"""Whole exports from four real servers, behind an nginx limit that `fetch` is not told."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Final

from benchmarks.fetch import servers
from benchmarks.fetch.servers import KINTO_RECORDS, Records
from benchmarks.harness import folder_with_users, paceline, print_table, user
from benchmarks.peers.servers import limited, logged_calls

PER_S, RECORDS = 20, 1010
_KINTO: Final = f"/v1{KINTO_RECORDS}?_limit=20&_sort=last_modified"
_SINCE: Final = "--since _since=header:ETag"
_CASES: Final = (
    ("Kinto", servers.kinto, [(_KINTO, _SINCE)]),
    (
        "Django REST framework",
        servers.rest_framework,
        [("/pages", ""), ("/offsets", ""), ("/cursors", ""), ("/pages", "--page page")],
    ),
    (
        "json-server",
        servers.json_server,
        [("/users?_page=1&_limit=20", ""), ("/users?_limit=20&_start=0", "--offset _start")],
    ),
    (
        "Datasette",
        servers.datasette,
        [
            ("/crm/users.json?_size=20&_shape=objects", ""),
            ("/crm/users.json?_size=20&_shape=objects", "--next next --cursor _next"),
        ],
    ),
)


def main() -> None:
    header = ("server", "path", "options", "records", "same, in order", "pages", "429s")
    print_table(header, _rows())


def read_output(folder: Path) -> Records:
    return list(map(json.loads, (folder / "out.jsonl").read_text().splitlines()))


def _rows() -> Iterator[Sequence[object]]:
    users = list(map(user, range(RECORDS)))
    for name, start, fetches in _CASES:
        with (
            folder_with_users(0) as folder,
            start(folder, users) as direct,
            limited(folder, direct, PER_S) as url,
        ):
            for path, options in fetches:
                yield name, *_export(folder, url, path, options, users)
            if start is servers.kinto:
                changed = [each | {"name": "Changed"} for each in users[100:130]]
                servers.put_in_kinto(direct, changed)
                yield "Kinto, after 30 changes", *_export(folder, url, _KINTO, _SINCE, changed)


def _export(folder: Path, url: str, path: str, options: str, truth: Records) -> Sequence[object]:
    before = len(logged_calls(folder))
    paceline(folder, "fetch", url + path, "--output", "out.jsonl", *options.split())
    written = [
        {"id": int(r["id"]), "name": r["name"], "email": r["email"]} for r in read_output(folder)
    ]
    if written != truth:
        raise RuntimeError(f"{path} gave {len(written)} records that differ from its {len(truth)}")
    statuses = [call.status for call in logged_calls(folder)[before:]]
    shown = f"`{path.partition('?')[0]}`", options and f"`{options}`"
    return *shown, f"{len(written):,}", "yes", statuses.count(200), statuses.count(429)
