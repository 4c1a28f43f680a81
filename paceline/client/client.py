"""The library's way in: submit jobs, wait for them, and look after them."""

import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, ParamSpec, Self, TypedDict, TypeVar, Unpack

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from paceline.base.errors import ConfigError, IncompleteReply, InputError, JobFailed, Unavailable
from paceline.client.schedules import Schedules
from paceline.config.settings import Settings
from paceline.engine.registry import TargetRegistry
from paceline.jobs import payloads
from paceline.jobs.lifecycle import State
from paceline.jobs.records import Job, JobFilter
from paceline.jobs.status import Status
from paceline.jobs.submission import Submission
from paceline.operations import jobs, lanes
from paceline.operations.bulk import submit_all
from paceline.operations.connect import BrokerFinder, connect
from paceline.operations.decoding import decode
from paceline.operations.jobs import Cause, JobDetail, When, instant
from paceline.operations.operation import Backend, Operation
from paceline.operations.submitter import Submitter

P = ParamSpec("P")
R = TypeVar("R")

_LONGEST_POLL_S: Final = 0.5
_PAGE: Final = 200


class Filters(TypedDict, total=False):
    state: str
    target: str
    lane: str
    run: str
    cause: str
    message: str


class JobHandle:
    __slots__ = ("_client", "id", "target")

    def __init__(self, client: "Client", id: str, target: str | None) -> None:
        self.id = id
        self.target = target
        self._client = client

    def __repr__(self) -> str:
        return f"JobHandle({self.id!r}, target={self.target!r})"

    def wait(self, timeout: float | None = None) -> Job:
        """The job once it has finished, however it ended. Raises TimeoutError.

        Keeps waiting while the store or the service is down, since the job outlives that.
        """
        started = time.monotonic()
        while True:
            try:
                if (job := self._look()) and job.state.finished:
                    return job
                state = f"is still {job.state}" if job else "is still not in the store"
            except Unavailable as error:
                state = f"cannot be looked up ({error})"
            waited_s = time.monotonic() - started
            if timeout is not None and waited_s >= timeout:
                raise TimeoutError(f"job {self.id} {state} after {timeout:g} s")
            time.sleep(min(_LONGEST_POLL_S, 0.005 + waited_s / 10))

    def result(self, timeout: float | None = None) -> Any:
        """The API's whole reply. Raises JobFailed if the job is dead or cancelled."""
        job = self.wait(timeout)
        if job.state is not State.SUCCEEDED:
            why = "".join(f": {part}" for part in (job.cause, job.detail) if part)
            raise JobFailed(f"job {job.id} is {job.state}{why}", job)
        if job.truncated or job.pruned:
            why = "was deleted after keep_finished" if job.pruned else "is cut off"
            raise IncompleteReply(f"job {job.id} succeeded, but its reply {why}", job)
        return job.response

    def _look(self) -> Job | None:
        """Reads the job without the history of its calls."""
        wanted = JobFilter(ids=(self.id,), targets=(self.target,) if self.target else None)
        if self.target:
            return next(iter(self._client._call(jobs.list_jobs, wanted, 1)), None)
        return jobs.only_job(self._client._each_job(wanted))


class Client:
    """Safe across threads and forks. With nothing running, jobs wait for `paceline up`."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, folder: str | Path | None = None
    ) -> None:
        """`url` and `token` default to PACELINE_URL and PACELINE_TOKEN; `folder` to this one."""
        settings = Settings.from_env(folder=Path(folder) if folder else None)
        settings = replace(
            settings, service_url=url or settings.service_url, token=token or settings.token
        )
        self._settings = settings
        self._brokers = BrokerFinder(settings)
        self._file = settings.config_path
        self._file_version = _version(self._file)
        self._use(connect(settings, self._brokers))

    @property
    def backend(self) -> Backend:
        self._follow_file()
        return self._backend

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(
        self,
        target: str,
        payload: Any,
        *,
        id: str | None = None,
        key: str | None = None,
        cost: float = 1,
        priority: int = 0,
        delay: When | None = None,
        deadline: When | None = None,
        order_key: str | None = None,
    ) -> JobHandle:
        """Once this returns, the job cannot be lost. The same `id` and payload again is one job."""
        job = _submission(target, payload, id, key, cost, priority, delay, deadline, order_key)
        self._follow_file()
        self._submitter.submit(job)
        return JobHandle(self, job.id, job.target)

    def submit_many(
        self,
        target: str,
        payloads: Iterable[Any],
        *,
        key: str | None = None,
        cost: float = 1,
        priority: int = 0,
        delay: When | None = None,
        deadline: When | None = None,
        order_key: str | None = None,
    ) -> list[JobHandle]:
        """Far quicker than a loop over `submit`. If one payload is refused, none is submitted."""
        like = _submission(target, None, None, key, cost, priority, delay, deadline, order_key)
        return [JobHandle(self, id, target) for id in submit_all(self.backend, like, payloads)]

    def job(self, id: str, target: str | None = None) -> JobHandle:
        return JobHandle(self, id, target)

    def jobs(self, *, search: str | None = None, **filters: Unpack[Filters]) -> Iterator[Job]:
        """Newest first, fetched a page at a time. `search` is any text in a payload, id or key."""
        wanted = _filter((), filters)
        return self._each_job(wanted) if search is None else self._found(search, wanted)

    def _each_job(self, wanted: JobFilter) -> Iterator[Job]:
        return jobs.each_job(lambda before: self._call(jobs.list_jobs, wanted, _PAGE, before), None)

    def show(self, id: str, target: str | None = None) -> JobDetail:
        """A job with every call made for it."""
        return self._call(jobs.show_job, id, target)

    def causes(self, **filters: Unpack[Filters]) -> list[Cause]:
        """Dead jobs grouped by target, cause and message, commonest first."""
        wanted = _filter((), {"state": State.DEAD, **filters})
        return jobs.all_causes(lambda offset: self._call(jobs.list_causes, wanted, _PAGE, offset))

    def replay(self, *ids: str, all: bool = False, **filters: Unpack[Filters]) -> int:
        """Puts dead jobs back in line, and returns how many."""
        return jobs.replay(self.backend, _filter(ids, filters), all)

    def cancel(self, *ids: str, all: bool = False, **filters: Unpack[Filters]) -> int:
        """Cancels unfinished jobs, and returns how many."""
        return jobs.cancel(self.backend, _filter(ids, filters), all)

    def pause(self, lane: str) -> None:
        """A target's or quota's name covers all its keys; "name/key" is one lane."""
        lanes.pause(self.backend, lane)

    def resume(self, lane: str) -> None:
        lanes.resume(self.backend, lane)

    def limit(
        self, lane: str, limits: str | Sequence[str] | None, *, replace_all: bool = False
    ) -> list[str]:
        """Sets limits, each in place of the one of its period, and returns all that then apply.

        With `replace_all`, no other limit of the lane remains. None restores the configured ones.
        """
        texts = [limits] if isinstance(limits, str) else limits
        wanted = None if texts is None else list(texts)
        return lanes.set_limits(self.backend, lane, wanted, replace_all).limits

    def status(
        self,
        *,
        target: str | None = None,
        lane: str | None = None,
        key: str | None = None,
        run: str | None = None,
        limit: int = 50,
    ) -> Status:
        """The counts, and up to `limit` lanes, troubled ones first. A `key` needs a `target`."""
        return lanes.get_status(self.backend, run, lane, target, limit, key)

    @property
    def schedules(self) -> Schedules:
        return Schedules(self.backend)

    def close(self) -> None:
        self._backend.close()

    def _found(self, text: str, wanted: JobFilter) -> Iterator[Job]:
        before = None
        while True:
            found = self._call(jobs.search_jobs, text, wanted, _PAGE, before)
            yield from found.jobs
            if (before := found.before) is None:
                return

    def _use(self, backend: Backend) -> None:
        self._backend = backend
        self._submitter = Submitter(backend, self._brokers)

    def _follow_file(self) -> None:
        """A program outlives edits of paceline.toml. Like `up`, it keeps the last that loaded."""
        local = self._backend.local
        if local and (version := _version(self._file)) != self._file_version:
            with suppress(ConfigError):
                registry = TargetRegistry(self._settings.load_config(), local.db)
                self._use(replace(local, registry=registry))
            self._file_version = version

    def _call(self, operation: Operation[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Operations keep payloads and replies as written. A program wants dicts and floats."""
        exact = payloads.encode(operation(self.backend, *args, **kwargs))
        plain: R = decode(exact, operation.response_type, float)
        return plain


def _version(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size


def _filter(ids: Sequence[str], filters: Filters) -> JobFilter:
    given: dict[str, Any] = {**filters, "ids": ids or None}
    if (target := given.pop("target", None)) is not None:
        given["targets"] = [target]
    try:
        return msgspec.convert(given, JobFilter)
    except msgspec.ValidationError as error:
        raise InputError(f"the filter cannot be read: {error}") from None


def _submission(
    target: str,
    payload: Any,
    job_id: str | None,
    key: str | None,
    cost: float,
    priority: int,
    delay: When | None,
    deadline: When | None,
    order_key: str | None,
) -> Submission:
    if not isinstance(priority, int) or not isinstance(cost, int | float):
        raise InputError(f"priority and cost need to be numbers; they are {priority!r}, {cost!r}")
    if job_id == "":
        raise InputError("a job's id cannot be blank")
    return Submission(
        id=uuid.uuid4().hex if job_id is None else str(job_id),
        origin="generated" if job_id is None else "named",
        target=target,
        payload=Raw(payloads.from_python(payload)),
        key="" if key is None else str(key),
        order_key="" if order_key is None else str(order_key),
        cost=float(cost),
        priority=int(priority),
        run_at=instant(delay),
        deadline_at=instant(deadline),
    )
