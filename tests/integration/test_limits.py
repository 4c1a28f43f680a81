"""Two processes with different limits on one lane."""

from tests.support.waiting import wait_until


def test_the_limit_of_a_send_holds_beside_a_service_that_has_none(project, api):
    project.configure(f'[targets.users]\nurl = "{api.url}/users"')
    project.up()
    client = project.client()
    file = project.write_jsonl("in.jsonl", [{"row": n} for n in range(300)])
    send = ("send", file, "--to", "users", "--limit", "10/hour")
    project.run(*send, "--first", 10)
    client.submit("users", {"n": 1}).result(30)  # The service books it under its own policy.
    project.start(*send)

    def waits_for_the_hour():
        [lane] = client.status().lanes
        return not lane.counts.running and (lane.next_call_s or 0) > 60

    wait_until(waits_for_the_hour)
    assert sum("row" in call.json for call in api.calls) == 10
