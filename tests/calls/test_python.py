import asyncio
import json
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest

import paceline
from paceline.base.modules import import_user_module
from paceline.calls.python.definition import find_tasks
from paceline.config.file import parse_config
from paceline.replies import Outcome


def test_a_task_stays_callable_and_its_value_is_the_response(caller_of, new_call):
    @paceline.task
    def double(payload):
        return {"twice": payload * 2}

    assert double(1) == {"twice": 2}
    result = caller_of(double)(new_call(1.5))
    assert (result.reply.outcome, json.loads(result.body)) == (Outcome.SUCCESS, {"twice": 3.0})


def test_a_value_that_is_not_json_is_still_a_success(caller_of, new_call):
    result = caller_of(paceline.task(name="t")(lambda: object()))(new_call())
    assert result.reply.outcome is Outcome.SUCCESS and b"<object" in result.body


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("error", "outcome", "wait_s"),
    [
        (ValueError("ada@example.com"), Outcome.RETRY, None),
        (SystemExit("ada@example.com"), Outcome.RETRY, None),
        (paceline.PermanentFailure("ada@example.com"), Outcome.FAIL, None),
        (paceline.Throttled(retry_after="7"), Outcome.THROTTLED, 7),
        (paceline.Throttled(timedelta(minutes=1)), Outcome.THROTTLED, 60),
        (paceline.Throttled(float("nan")), Outcome.THROTTLED, None),
    ],
)
def test_an_exception_decides_the_outcome(caller_of, new_call, is_async, error, outcome, wait_s):
    def plain():
        raise error

    async def awaited():
        raise error

    result = caller_of(paceline.task(awaited if is_async else plain))(new_call())
    assert (result.reply.outcome, result.reply.retry_after_s) == (outcome, wait_s)
    assert result.reply.cause == f"the task raised {type(error).__name__}"
    assert result.reply.crashed == (result.reply.outcome == "retry")
    assert b"raise error" in result.body and str(error).encode() in result.body


@pytest.mark.parametrize(
    ("name", "value", "masked"),
    [
        ("SORT_KEY", "created_at", False),
        ("CACHE_KEY_PREFIX", "production", False),
        ("API_KEY_HEADER", "X-Vendor-Key", False),
        ("CACHE_KEY", "9f8e7d6c5b4a", True),
        ("STRIPE_KEY", "correct-horse", True),
    ],
)
def test_a_setting_is_not_masked_for_naming_a_key(
    caller_of, new_call, monkeypatch, name, value, masked
):
    monkeypatch.setenv(name, value)
    echo = paceline.task(name="echo")(lambda payload: payload)
    assert (value.encode() not in caller_of(echo)(new_call(value)).body) == masked


def test_a_traceback_is_stored_without_secrets(caller_of, new_call, monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", "sk-12345678")

    @paceline.task
    def leak(payload):
        raise RuntimeError(f"bad key {payload}")

    assert b"bad key [secret]" in caller_of(leak)(new_call("sk-12345678")).body


def test_hooks_surround_the_task_and_resources_are_released_last(caller_of, new_call):
    events = []

    def start(job):
        job.resources.callback(events.append, "released")
        events.append((job.id, job.attempt, job.due))

    def finish(job, error):
        events.append(repr(error))
        raise OSError("a broken hook")

    @paceline.task(on_start=start, on_finish=finish)
    def work(payload):
        events.append(paceline.current_job().idempotency_key)
        return 1 / payload

    assert caller_of(work)(new_call(0, "2027-01-01T00:00:00+00:00")).reply.outcome is Outcome.RETRY
    assert events == [
        ("job-1", 2, datetime(2027, 1, 1, tzinfo=UTC)),
        "k",
        "ZeroDivisionError('division by zero')",
        "released",
    ]
    assert caller_of(work)(new_call(1)).reply.outcome is Outcome.SUCCESS
    with pytest.raises(LookupError):
        paceline.current_job()


def test_a_stopped_coroutine_is_cancelled_and_releases_its_resources(caller_of, new_call):
    call, events = new_call(), []

    @asynccontextmanager
    async def resource():
        try:
            yield
        finally:
            events.append("released")

    @paceline.task
    async def forever():
        await paceline.current_job().async_resources.enter_async_context(resource())
        call.stopped = True
        await asyncio.Event().wait()

    assert caller_of(forever)(call).reply.cause == "the task raised CancelledError"
    assert events == ["released"]


def test_async_tasks_share_one_loop(caller_of, new_call):
    loops = []

    @paceline.task
    async def note():
        loops.append(asyncio.get_running_loop())

    for _ in range(2):
        caller_of(note)(new_call())
    assert loops[0] is loops[1]


@pytest.mark.parametrize(
    ("options", "function", "words"),
    [
        ({"atempts": 3}, lambda: 0, "task t.atempts: unknown key; did you mean attempts?"),
        ({"limits": "1/s"}, lambda: 0, "task t.limits: expected a list of texts"),
        ({"timeout": timedelta(hours=1)}, lambda: 0, "at most 480 s without a group"),
        ({"group": "a b"}, lambda: 0, "task t.group: expected a name"),
        ({}, lambda a, b: 0, "expected one parameter, the payload, or none; has (a, b)"),
        ({}, lambda: (yield), "a generator cannot be a task"),
    ],
)
def test_a_wrong_task_is_refused_by_name(options, function, words):
    with pytest.raises(paceline.ConfigError) as caught:
        parse_config({}, tasks=find_tasks([paceline.task(name="t", **options)(function)]))
    assert words in str(caught.value)


def test_the_service_follows_only_the_schedules_of_tasks_without_a_group():
    here = paceline.task(name="here", schedule="30 2 * * *")(lambda: 0)
    there = paceline.task(name="there", schedule="2 hours", group="g")(lambda: 0)
    config = parse_config({"timezone": "Asia/Tokyo"}, tasks=find_tasks([here, there]))
    assert list(config.targets) == ["here", "there"]
    assert [(s.target, s.timezone) for s in config.schedules.values()] == [("here", "Asia/Tokyo")]


def test_a_module_cannot_replace_a_library(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "json.py").write_text("")
    with pytest.raises(paceline.ConfigError, match="rename your module"):
        import_user_module("json", tmp_path)
    with pytest.raises(paceline.ConfigError, match="there is no module absent"):
        import_user_module("absent", tmp_path)
