"""`AsyncClient`, and what both clients make of a replaced job."""

import asyncio
import inspect

import pytest

import paceline
from paceline.client.async_client import AsyncClient, AsyncJobHandle, AsyncSchedules
from paceline.client.schedules import Schedules
from tests.support.project import TOKEN


def public(kind):
    return {name for name in dir(kind) if not name.startswith("_")}


def test_each_method_has_its_async_twin():
    assert public(AsyncClient) == public(paceline.Client) - {"backend"}
    assert public(AsyncSchedules) == public(Schedules)
    assert public(AsyncJobHandle) == public(paceline.JobHandle) - {"id", "target"}
    assert inspect.signature(AsyncClient.status) == inspect.signature(paceline.Client.status)


@pytest.mark.parametrize("through_rest", [False, True])
def test_jobs_are_submitted_replaced_awaited_and_listed(service, through_rest):
    async def main(*address):
        async with AsyncClient(*address, folder=service.folder) as client:
            handles = [await client.submit("mine", n, replace_key="sku") for n in range(3)]
            with pytest.raises(TimeoutError, match="still waiting"):
                await handles[0].wait(0)
            results = asyncio.gather(*(handle.result(60) for handle in handles))
            await asyncio.to_thread(service.answer, "mine", 200, b'{"stock": 2}')
            assert await results == [{"stock": 2}] * 3
            assert (await handles[0].wait()).input == 2
            await client.submit_many("theirs", ["a", "b"])
            assert [job.input async for job in client.jobs(target="theirs")] == ["b", "a"]
            assert await client.cancel(target="theirs") == 2
            assert await client.schedules.list() == []
            with pytest.raises(paceline.InputError, match="nobody"):
                await client.submit("nobody", {})

    with service.listening() as url:
        asyncio.run(main(url, TOKEN) if through_rest else main())


def test_a_misspelt_option_is_refused(service):
    with paceline.Client(folder=service.folder) as client:
        with pytest.raises(TypeError, match="replacekey"):
            client.submit("mine", {}, replacekey="a")
        with pytest.raises(TypeError, match="'id'"):
            client.submit_many("mine", [{}], id="a")


def test_rest_and_the_command_take_a_replace_key(service, project):
    service.submit("mine", "first", replace_key="sku")
    project.run("submit", "mine", "{}", "--id", "second", "--replace-key", "sku")
    assert service.get("/api/job/replacement", id="first").json["id"] == "second"
