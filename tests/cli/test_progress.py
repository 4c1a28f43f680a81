"""What `send` says while it runs, and how it quotes a reply."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec import Raw
from msgspec.structs import replace

from paceline.cli.send.progress import Progress, Watcher, describe_lanes
from paceline.cli.send.report import Reporter, reply_of
from paceline.jobs.runs import Standstill
from paceline.operations import lanes, runs
from paceline.sending.delivery import Stop
from paceline.sending.options import Options
from paceline.store.scope import Scope
from tests.support.runs import rows, send

GATEWAY = (
    "<html>\r\n<head><title>504 Gateway Time-out</title><style>p{}</style></head>\r\n<body>\r\n"
    "<center><h1>504 Gateway Time-out</h1></center><hr><center>nginx</center></body></html>"
)


@pytest.mark.parametrize(
    ("response", "quoted"),
    [
        (GATEWAY, "504 Gateway Time-out nginx"),
        ("<Error><Code>Slow</Code></Error>", '504 "<Error><Code>Slow</Code></Error>"'),
        ({"error": "late"}, '504 {"error": "late"}'),
    ],
)
def test_a_web_page_is_quoted_by_its_words(response, quoted):
    assert reply_of(SimpleNamespace(status=504, response=Raw(json.dumps(response)))) == quoted


def test_lanes_that_share_a_trouble_are_told_of_once_and_have_no_time_left(store, capsys):
    store.configure('limits = ["1/minute"]')
    for key in "abcd":
        store.submit(*(f"{key}{n}" for n in range(5)), key=key)
    for key in "abc":
        lanes.pause(store.backend, f"api/{key}")
    status = lanes.get_status(store.backend)
    watcher = Watcher(store.backend, None)
    for count in (3, 4, 1):
        watcher._say_troubles(None, status.lanes[:count])
    assert capsys.readouterr().err == (
        "api/a and 2 more lanes are paused. Their jobs are kept, and go on when that clears.\n"
    )
    status = replace(status, lanes=[replace(lane, remaining_s=240) for lane in status.lanes])
    assert describe_lanes(status) == "4 lanes, 3 paused"
    assert describe_lanes(replace(status, paused_lanes=0)) == "4 lanes; done in about 4 min"


def test_the_pages_of_a_rows_fetch_are_not_counted_as_rows(store, capsys):
    store.configure('method = "GET"\npages = {}', url="http://127.0.0.1/{id}")
    run = send(store, rows("a", "b", "c"))
    scope = Scope(store.scope.targets, run.id)
    pages = [*store.claim(scope=scope), *store.claim(scope=scope), *store.claim(scope=scope)]
    store.exchange(reports=[store.report(pages[0], 404)], scope=scope)
    run = runs.get_run(store.backend, run.id)
    assert run.counts.dead == 1 and run.counts.unfinished > 3

    report = Reporter(store.backend, Options(file=Path("in"), to="api"))
    progress = Progress(store.backend, report, None)
    progress._shown_at = progress._started = progress._started - 60
    progress._next_line_s = 0
    progress.show(run)
    report.ended(run, Stop(standstill=Standstill()))
    out, err = capsys.readouterr()
    assert "0 of 3 done; " in err
    assert "1 failed; " not in err
    assert "Left waiting: 3 jobs." in out
