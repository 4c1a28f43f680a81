"""What users of Pub/Sub and functions report, against real processes that share one stack."""

import base64
import json
import resource
import sys
import threading

import pytest
import requests

from benchmarks.api import Api
from benchmarks.cluster import Cluster
from paceline.base.errors import Unavailable
from paceline.broker import topology
from paceline.broker.messages import Envelope, Message
from paceline.broker.pubsub import Broker
from paceline.config.settings import LOCAL_PROJECT
from tests.support.waiting import wait_until

TARGETS = ("crash", "twice", "backlog", "retention", "unpublished", "held", "removed", "apart")


class Site:
    def __init__(self, cluster, api, client):
        self.cluster, self.api, self.client = cluster, api, client
        self.broker = Broker(LOCAL_PROJECT, cluster.emulator_host)
        [self.function] = cluster.parts("function")

    def publish(self, target, count=1):
        bodies = (json.dumps({"n": n}).encode() for n in range(count))
        return self.broker.publish(topology.JOBS, *(Message(b, {"target": target}) for b in bodies))

    def push(self, message_id, **attributes):
        """As Pub/Sub does. Returns whether the function acknowledged."""
        message = {"data": base64.b64encode(b"{}").decode(), "messageId": message_id}
        body = {
            "subscription": f"projects/{LOCAL_PROJECT}/subscriptions/{topology.JOBS}",
            "message": message | {"attributes": attributes},
        }
        return requests.post(self.cluster.url(self.function), json=body, timeout=60).ok

    def await_success(self, ids):
        return [self.client.job(id).result(60) for id in ids]

    def calls(self, target):
        return [call for call in self.api.calls if call.path == f"/{target}"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pubsub")
    with Api() as api:
        targets = (f'[targets.{name}]\nurl = "{api.url}/{name}"\n' for name in TARGETS)
        (folder / "paceline.toml").write_text("".join(targets))
        with Cluster(folder) as cluster, cluster.client() as client:
            yield Site(cluster, api, client)


def test_a_message_that_comes_back_causes_no_second_call(site):
    assert site.push("again", target="twice")
    site.await_success(["again"])
    assert site.push("again", target="twice")
    site.await_success(site.publish("twice"))
    assert len(site.calls("twice")) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_publishes_retried_on_a_full_disk_do_not_pile_up(site):
    site.broker.create("retried")
    pid, unlimited = site.cluster.emulator.process.pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, unlimited))
    with pytest.raises(Unavailable):
        site.broker.publish("retried", Message(b"refused", {}), timeout_s=2)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    site.broker.publish("retried", Message(b"taken", {}))
    pulled = [message.data for _, message in site.broker.pull("retried", 30)]
    assert pulled in ([b"taken"], [b"refused", b"taken"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_message_is_acknowledged_only_once_its_next_step_is_durable(site):
    later = {"target": "unpublished", "run_at": "2100-01-01T00:00:00Z"}
    limits = 1, resource.RLIM_INFINITY
    resource.prlimit(site.cluster.emulator.process.pid, resource.RLIMIT_FSIZE, limits)
    assert not site.push("later", **later)
    site.cluster.emulator.stop()
    site.cluster.heal()
    assert site.push("later", **later)
    wait_until(lambda: list(site.client.jobs(target="unpublished")))


def test_a_crash_mid_call_and_a_redeploy_lose_nothing_and_keep_the_key(site):
    crashed = threading.Event()
    site.api.respond = lambda call: crashed.wait(60) and (200, {})
    [in_flight] = site.publish("crash")
    wait_until(lambda: site.calls("crash"))
    site.function.process.kill()
    site.function.wait()
    crashed.set()
    backlog = site.publish("backlog", 50)
    site.cluster.heal()
    site.await_success([in_flight, *backlog])
    first, second = site.calls("crash")
    assert first.key == second.key
    assert site.client.show(in_flight).job.uncertain
    assert len(site.calls("backlog")) == 50


def test_jobs_published_while_the_function_is_removed_come_back_from_the_dead_letters(site):
    with Api() as removed:
        removed.respond = lambda call: (404, {})
        site.broker.provision(removed.url)
        site.publish("removed", 5)
        wait_until(lambda: len(list(site.client.jobs(target="removed", state="waiting"))) == 5)
        site.broker.provision(site.cluster.url(site.function))
    site.await_success([job.id for job in site.client.jobs(target="removed")])
    assert len(site.calls("removed")) == 5


def test_lanes_are_woken_while_the_jobs_subscription_gets_nowhere(site):
    with Api() as overloaded:
        overloaded.respond = lambda call: (429, {})
        stalled = {"push_endpoint": overloaded.url}
        name = f"projects/{LOCAL_PROJECT}/subscriptions/{topology.JOBS}"
        site.broker._subscriber.modify_push_config(subscription=name, push_config=stalled)
        site.client.submit("apart", {}).result(60)
        assert not overloaded.calls
        site.broker.provision(site.cluster.url(site.function))


def test_a_wake_up_that_the_last_release_put_on_the_jobs_topic_is_no_dead_letter(site):
    site.broker.send(topology.JOBS, Envelope(wake_ups=["apart"]))
    site.await_success(site.publish("apart"))
    assert not list(site.client.jobs(state="dead"))


def test_a_message_with_no_data_is_acknowledged_and_becomes_a_dead_letter(site):
    body = {"message": {"messageId": "empty", "attributes": {"target": "twice"}}}
    assert requests.post(site.cluster.url(site.function), json=body, timeout=60).ok
    [job] = wait_until(lambda: list(site.client.jobs(state="dead")))
    assert (job.id, job.cause) == ("empty", "unreadable message")
    site.client.cancel("empty", state="dead")
    assert requests.post(site.cluster.url(site.function), json=[], timeout=60).status_code == 400


def test_a_paused_backlog_does_not_depend_on_what_pubsub_retains(site):
    site.client.pause("retention")
    ids = site.publish("retention", 10)
    wait_until(lambda: len(list(site.client.jobs(target="retention"))) == 10)
    site.cluster.emulator.stop()
    for file in site.cluster.folder.glob("pubsub.db*"):
        file.unlink()
    site.cluster.heal()
    site.broker.provision(site.cluster.url(site.function))
    site.client.resume("retention")
    site.await_success(ids)


def test_rejected_credentials_hold_the_lane_until_they_work_again(site):
    site.api.respond = lambda call: (401, {})
    ids = site.publish("held", 10)
    [hold] = wait_until(lambda: [lane.hold for lane in site.client.status().lanes if lane.hold])
    assert "401" in hold.reason
    site.api.respond = lambda call: (200, {})
    site.await_success(ids)
    assert {job.attempts for job in site.client.jobs(target="held")} == {1}
