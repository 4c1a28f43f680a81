"""Calls in quick succession, which take spare permits without the hub's thread."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import paceline
from paceline.live.spares import Spares
from paceline.live.ticket import Ticket
from paceline.pacing import Cost


def ticket(since=0.0, units=1.0, **fields):
    return Ticket(Cost(units), since, 60.0, **fields)


def test_a_spare_needs_a_free_slot_and_a_call_that_fits():
    spares = Spares("abc", Cost(), until=1.0)
    assert not spares.give_to(ticket())
    spares.free_slot()
    unfit = ticket(since=1.0), ticket(units=2), ticket(previous=ticket())
    assert not any(map(spares.give_to, unfit))
    assert (spares.give_to(first := ticket()), first.token) == (True, "a")
    assert not spares.give_to(ticket())
    spares.free_slot()
    assert spares.close() == ["b", "c"]
    assert not spares.give_to(ticket())


def call(_=None, max_wait=60):
    with paceline.permit("api", max_wait=max_wait):
        pass


def in_threads(count):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(count)))


def in_tasks(count):
    async def some():
        for _ in range(count // 4):
            async with paceline.permit("api", max_wait=60):
                await asyncio.sleep(0)

    async def four():
        await asyncio.gather(*(some() for _ in range(4)))

    asyncio.run(four())


@pytest.mark.parametrize("make", [in_threads, in_tasks])
def test_every_call_is_counted_and_every_permit_is_used_once(folder, make):
    folder.configure('limits = ["1000/hour"]')
    make(800)
    folder.lane(accepted=800, in_flight=0)
    make(200)
    folder.lane(accepted=1000, in_flight=0)
    with pytest.raises(paceline.NoPermit):
        call(max_wait=0)
