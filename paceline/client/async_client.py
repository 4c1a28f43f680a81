"""`AsyncClient`: a `Client` whose calls run on threads, so that the event loop never waits."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import Any, Concatenate, Final, Generic, ParamSpec, Self, TypeVar, Unpack

from paceline.base import tracing
from paceline.client.client import (
    BatchOptions,
    Client,
    Filters,
    JobHandle,
    SubmitOptions,
    reply_of,
)
from paceline.client.schedules import Schedules
from paceline.jobs.records import Job

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")

_JOBS_AT_ONCE: Final = 200


class _Wrapper(Generic[S]):
    def __init__(self, sync: S) -> None:
        self._sync = sync


def _threaded(
    method: Callable[Concatenate[S, P], R],
) -> Callable[Concatenate[_Wrapper[S], P], Coroutine[Any, Any, R]]:
    """Makes an async method, with the same signature, of a method of the wrapped object."""

    @wraps(method)
    async def run(self: _Wrapper[S], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.to_thread(method, self._sync, *args, **kwargs)

    return run


class AsyncJobHandle(_Wrapper[JobHandle]):
    def __init__(self, sync: JobHandle) -> None:
        super().__init__(sync)
        self.id, self.target = sync.id, sync.target

    def __repr__(self) -> str:
        return f"Async{self._sync!r}"

    async def wait(self, timeout: float | None = None) -> Job:
        """As `JobHandle.wait`. It holds no thread between looks, so thousands can wait at once."""
        polls = self._sync._polls(timeout)
        while not isinstance(found := await asyncio.to_thread(polls.__next__), Job):
            await asyncio.sleep(found)
        return found

    async def result(self, timeout: float | None = None) -> Any:
        return reply_of(await self.wait(timeout))


class AsyncSchedules(_Wrapper[Schedules]):
    add = _threaded(Schedules.add)
    change = _threaded(Schedules.change)
    remove = _threaded(Schedules.remove)
    pause = _threaded(Schedules.pause)
    resume = _threaded(Schedules.resume)
    run = _threaded(Schedules.run)
    get = _threaded(Schedules.get)
    list = _threaded(Schedules.list)
    history = _threaded(Schedules.history)


class AsyncClient(_Wrapper[Client]):
    """Has the methods of `Client`, to be awaited. It belongs to no event loop.

    A `submit` that is cancelled may still record its job, unless it has a `connection`.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, folder: str | Path | None = None
    ) -> None:
        super().__init__(Client(url, token, folder=folder))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def submit(
        self, target: str, payload: Any, **options: Unpack[SubmitOptions]
    ) -> AsyncJobHandle:
        client = self._sync
        job = client._submission(target, payload, options)
        with tracing.submit_span(target, job.id, job.key):
            if (connection := options.get("connection")) is None:
                await asyncio.to_thread(client._link.submit, job)
            else:
                await client._link.stage_async([job], connection)
        return self.job(job.id, job.target)

    async def submit_many(
        self, target: str, payloads: Iterable[Any], **options: Unpack[BatchOptions]
    ) -> list[AsyncJobHandle]:
        client = self._sync
        if (connection := options.get("connection")) is None:
            handles = await asyncio.to_thread(client.submit_many, target, payloads, **options)
            return list(map(AsyncJobHandle, handles))
        with tracing.submit_span(target, key=options.get("key")):
            batches = await asyncio.to_thread(client._batches, target, payloads, options)
            for batch in batches:
                await client._link.stage_async(batch, connection)
        return [self.job(job.id, target) for batch in batches for job in batch]

    def job(self, id: str, target: str | None = None) -> AsyncJobHandle:
        return AsyncJobHandle(self._sync.job(id, target))

    async def correct(
        self, id: str, payload: Any, *, target: str | None = None, new_key: bool = False
    ) -> AsyncJobHandle:
        correct = self._sync.correct
        return AsyncJobHandle(
            await asyncio.to_thread(correct, id, payload, target=target, new_key=new_key)
        )

    async def jobs(
        self, *, search: str | None = None, **filters: Unpack[Filters]
    ) -> AsyncIterator[Job]:
        found = self._sync.jobs(search=search, **filters)
        while some := await asyncio.to_thread(lambda: list(islice(found, _JOBS_AT_ONCE))):
            for job in some:
                yield job

    @property
    def schedules(self) -> AsyncSchedules:
        return AsyncSchedules(self._sync.schedules)

    show = _threaded(Client.show)
    causes = _threaded(Client.causes)
    replay = _threaded(Client.replay)
    cancel = _threaded(Client.cancel)
    erase = _threaded(Client.erase)
    pause = _threaded(Client.pause)
    resume = _threaded(Client.resume)
    limit = _threaded(Client.limit)
    status = _threaded(Client.status)
    close = _threaded(Client.close)
