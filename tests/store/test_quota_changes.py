"""A target's jobs follow it to another quota, also while two configurations run side by side."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from sqlalchemy import event, text

from paceline.base.access import Access, Role
from paceline.base.errors import Forbidden
from paceline.broker.messages import Message, read
from paceline.engine.maintenance import DueJobs, StoreUptime
from paceline.engine.quota_moves import QuotaMoves
from paceline.jobs.records import JobFilter
from paceline.jobs.steps import Handover, Sequel
from paceline.operations import jobs, lanes
from paceline.operations.runs.planning import estimate
from paceline.pacing import Cost
from paceline.store.jobs.control import obstacle_to_replay
from paceline.store.jobs.dispatch import DueLane
from paceline.store.jobs.insert import record
from paceline.store.jobs.unit_of_work import UnitOfWork
from paceline.store.lanes import control, moves, target_quotas
from paceline.store.scope import Scope
from tests.support.runs import deliver, rows, send
from tests.support.steps import Engine
from tests.support.waiting import wait_until

OTHER = '[targets.other]\nurl = "http://127.0.0.1/"\nquota = "{}"'
NEW = 'quota = "new"\n'


def deploy(store, settings="", more=""):
    """Starts a maintenance loop with this configuration. Returns what makes it look again."""
    store.configure(settings, more)
    loop, serving = QuotaMoves(store.db), (store.config, store.scope)

    def look():
        store.now += 0.001
        loop.look(*serving, store.now, [DueLane("elsewhere", "api")])

    look()
    return look


def lanes_of(store, *ids):
    return [store.job(id).lane for id in ids]


def paused(store):
    status = lanes.get_status(store.backend)
    return status.paused + [lane.name for lane in status.lanes if lane.paused]


@pytest.mark.parametrize(
    ("before", "after", "lane"),
    [("", NEW, "new"), ('quota = "old"', NEW, "new"), ('quota = "old"', "", "api")],
)
def test_order_holds_whichever_configuration_submits(store, before, after, lane):
    store.configure(before)
    store.submit("1", order_key="k", key="shop")
    store.configure(after)
    store.submit("2", order_key="k", key="shop")
    deploy(store, after)
    store.submit("3", order_key="k", key="shop")
    store.configure(before)
    store.submit("4", order_key="k", key="shop")
    store.submit("newcomer", key="another")
    assert lanes_of(store, *"1234", "newcomer") == [f"{lane}/shop"] * 4 + [f"{lane}/another"]
    for id in "1234":
        [claim] = store.claim(f"{lane}/shop")
        assert claim.id == id
        store.answer(claim, lane=f"{lane}/shop")


@pytest.mark.parametrize("order_key", ["", "k"])
def test_a_replace_key_replaces_a_job_from_before_the_change(store, order_key):
    store.submit("old", replace_key="sku", order_key=order_key)
    deploy(store, NEW)
    store.submit("newer", replace_key="sku", order_key=order_key)
    store.submit("newest", replace_key="sku", order_key=order_key)
    assert store.order("new") == ["newest"]


def test_a_dead_job_is_not_replayed_over_a_value_sent_since_the_change(store):
    store.submit("old", replace_key="sku")
    store.drain(respond=lambda claim: (422,))
    deploy(store, NEW)
    store.submit("newer", replace_key="sku")
    assert store.order("new") == ["newer"]
    assert "newer" in store.db.read(obstacle_to_replay, store.job("old").seq)


def refuse(store, **attributes):
    """Records a job that is refused on arrival, since it lacks the field for its key."""
    store.configure('key = "shop"')
    message = Message(b"{}", {"id": "refused", "target": "api", **attributes})
    store.db.write(record, read(message, store.config).jobs)
    assert store.job("refused").state == "dead"
    store.configure()


@pytest.mark.parametrize(("earlier", "replaying"), [("", NEW), (NEW, ""), ("", "")])
def test_a_refused_job_is_replayed_into_the_quota_and_order_in_use(store, earlier, replaying):
    refuse(store, order_key="k")
    deploy(store, earlier)
    store.submit("running", order_key="k")
    [claim] = store.claim("new" if earlier else "api")
    deploy(store, NEW)
    store.configure(replaying)
    jobs.replay(store.backend, JobFilter(ids=("refused",)))
    assert (lanes_of(store, "refused"), store.claim("new")) == (["new"], ())
    store.answer(claim, lane="new")
    assert store.order("new") == ["refused"]


@pytest.mark.parametrize(("earlier", "replaying"), [("", NEW), (NEW, "")])
def test_a_refused_job_is_not_replayed_over_a_newer_value_in_any_quota(store, earlier, replaying):
    refuse(store, replace_key="sku")
    deploy(store, earlier)
    store.submit("newer", replace_key="sku")
    deploy(store, NEW)
    store.configure(replaying)
    jobs.replay(store.backend, JobFilter(ids=("refused",)))
    assert (store.job("refused").state, store.order("new")) == ("cancelled", ["newer"])


def test_what_was_spent_stays_spent_and_is_counted_once(store):
    limits = 'limits = ["10/hour"]\n'
    store.configure(limits)
    store.submit(*"abc")
    store.drain()
    for settings, lane, id in [(NEW, "new", "d"), ("", "api", "e"), (NEW, "new", "f")]:
        store.now += 60
        deploy(store, limits + settings)
        store.submit(id)
        assert store.order(lane) == [id]
    store.submit(*"ghijklmn")
    assert store.order("new", until_s=60) == list("ghij")


@pytest.mark.parametrize("kind", ["limits", "overall_limits"])
def test_joining_a_quota_adds_up_what_both_have_spent(store, kind):
    limits, other = f'{kind} = ["10/hour"]\n', OTHER.format("new")
    store.configure(limits, f"{other}\n{limits}")
    store.submit(*"abc", key="k")
    store.submit(*"defg", key="k", target="other")
    store.drain("api/k"), store.drain("new/k")
    store.submit(*"hijkl", key="k")
    deploy(store, NEW + limits, other)
    assert (store.order("api/k"), store.order("new/k", until_s=60)) == ([], list("hij"))


def test_a_wait_that_the_api_asked_for_holds_in_the_new_quota(store):
    store.submit("a")
    store.answer(*store.claim(), 429, {"Retry-After": "600"})
    asked_at = store.now
    deploy(store, NEW)
    [(_, called_at)] = store.drain("new")
    assert called_at >= asked_at + 599


def test_a_call_in_flight_is_reported_under_its_old_lane_and_not_repeated(store):
    store.configure("concurrency = 1")
    store.submit("a", "b")
    [claim] = store.claim()
    deploy(store, NEW + "concurrency = 1")
    assert not store.claim("new")
    assert store.answer(claim, lane="api").woken == ("new",)
    assert (store.job("a").state, store.order("new")) == ("succeeded", ["b"])


def test_pauses_and_an_operators_limits_follow(store):
    store.submit("a", key="paused")
    store.submit(*"bcd", key="slow")
    lanes.pause(store.backend, "api/paused")
    lanes.set_limits(store.backend, "api", ["1/hour"])
    deploy(store, NEW)
    store.submit("e", key="paused")
    store.submit(*"fg", key="later")
    called = [store.order(f"new/{key}", until_s=60) for key in ("paused", "slow", "later")]
    assert (called, paused(store)) == ([[], ["b"], ["f"]], ["new/paused"])


def test_a_paused_quota_stays_paused_until_it_is_resumed_once(store):
    store.submit("a", key="waits")
    store.submit("b", key="excepted")
    lanes.pause(store.backend, "api")
    lanes.resume(store.backend, "api/excepted")
    deploy(store, NEW)
    store.submit("c", key="later")
    assert [store.order(f"new/{key}") for key in ("waits", "excepted", "later")] == [[], ["b"], []]
    lanes.resume(store.backend, "api")
    deploy(store)
    assert (paused(store), store.order("api/waits")) == ([], ["a"])


def test_a_control_reaches_the_jobs_before_the_new_file_is_deployed(store):
    deploy(store)
    store.submit("a")
    store.configure(NEW)
    assert lanes.pause(store.backend, "api").lane == "api"
    assert store.order("api") == []
    deploy(store, NEW)
    assert (store.order("new"), paused(store)) == ([], ["new"])


@pytest.mark.parametrize(
    ("own", "deployed", "name"),
    [("", "new", "api"), ('quota = "old"', "new", "old"), (NEW, "old", "api"), (NEW, "old", "new")],
)
@pytest.mark.parametrize("key", ["", "/shop"])
def test_a_lane_filter_finds_its_jobs_where_the_file_disagrees(store, own, deployed, name, key):
    deploy(store, f'quota = "{deployed}"', OTHER.format(deployed))
    store.submit("meant", key="shop")
    store.submit("spared", key="shop", target="other")
    store.configure(own, OTHER.format("other"))
    status = lanes.get_status(store.backend, lane=name + key)
    assert [lane.name for lane in status.lanes] == [f"{deployed}/shop"]
    assert status.counts.waiting == 1
    jobs.cancel(store.backend, JobFilter(lane=name + key))
    assert jobs.count_jobs(store.backend, ("api",)).cancelled == 1
    assert jobs.count_jobs(store.backend, ("other",)).waiting == 1


def test_an_older_replica_shows_the_quota_in_use_and_its_pause(store):
    deploy(store, NEW)
    lanes.pause(store.backend, "api")
    store.configure()
    assert [target.quota for target in lanes.list_targets(store.backend)] == ["new"]
    assert lanes.get_status(store.backend, target="api").paused == ["new"]


def test_an_estimate_counts_what_was_spent_before_the_new_file_is_deployed(store):
    limit = 'limits = ["2/hour"]\n'
    deploy(store, limit)
    store.submit(*"ab")
    store.drain()
    store.configure(NEW + limit)
    assert estimate(store.backend, "api", 1) == pytest.approx(3600, rel=0.05)


def test_a_scoped_token_pauses_the_quota_in_use_unless_it_is_shared(store):
    def pause_on_an_older_replica(*targets):
        store.configure(more=OTHER.format("other"))
        return lanes.pause(replace(store.backend, access=Access(Role.ADMIN, targets)), "api")

    deploy(store, NEW, OTHER.format("new"))
    with pytest.raises(Forbidden, match="new is shared"):
        pause_on_an_older_replica("api")
    assert pause_on_an_older_replica("api", "other") == lanes.LaneChange("new", ["api", "other"])
    deploy(store, 'quota = "newer"', OTHER.format("new"))
    store.submit("a")
    store.db.write(control.set_paused, "newer", False)
    assert (pause_on_an_older_replica("api").lane, store.order("newer")) == ("newer", [])


def test_a_pause_that_waits_for_a_move_reaches_the_new_quota(store):
    if store.db.is_sqlite:
        pytest.skip("only PostgreSQL shows who waits")
    deploy(store)
    store.submit("a")
    older = store.backend
    store.configure(NEW)
    waiting = text("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")

    def move(tx):
        moves.begin(tx, store.config, store.scope, {"api"})
        pausing = pool.submit(lanes.pause, older, "api")
        wait_until(lambda: tx.execute(waiting).first())
        return pausing

    with ThreadPoolExecutor(1) as pool:
        store.db.write(move).result()
    assert (store.order("new"), paused(store)) == ([], ["new"])


def test_targets_that_part_keep_their_order_across_lanes(store):
    other = OTHER.format("api")
    store.configure(more=other)
    store.submit("1", order_key="k")
    store.submit("2", order_key="k", target="other")
    deploy(store, NEW, other)
    store.submit("3", order_key="k")
    assert [store.order(lane) for lane in ("api", "new", "api", "new")] == [[], ["1"], ["2"], ["3"]]
    store.submit("4", order_key="k")
    store.submit("5", order_key="k", target="other")
    store.submit("6", order_key="k")
    assert (store.order("new"), store.order("api")) == (["4", "6"], ["5"])


def test_the_newer_configuration_wins_until_it_is_gone(store):
    store.submit("a")
    old_look = deploy(store)
    new_look = deploy(store, NEW)
    for _ in range(3):
        store.now += moves.SILENT_S - 1
        old_look(), new_look()
        assert lanes_of(store, "a") == ["new"]
    store.now += moves.SILENT_S
    old_look()
    assert lanes_of(store, "a") == ["api"]


def test_a_target_joins_the_quota_of_its_step(store, api):
    engine, step = Engine(store, api), OTHER.format("new").replace("http://127.0.0.1/", api.url)
    first = f'[targets.first]\nurl = "{api.url}"\nthen = "other"\n'
    store.configure(more=first + step)
    store.submit("a", "b", target="first", order_key="k")
    engine.turn("first")
    deploy(store, more=first + NEW + step)
    store.submit("c", target="first", order_key="k")
    called = [(claim.id, claim.target) for _ in range(8) for claim in engine.turn("new")]
    assert called == [("a", "other"), *((id, to) for id in "bc" for to in ("first", "other"))]


def test_jobs_that_wait_for_a_step_follow_that_step(store, api):
    first = f'[targets.first]\nurl = "{api.url}"\nthen = "api"\n'
    store.configure(more=first)
    store.submit("a", target="first")
    Engine(store, api).turn("first")
    deploy(store, NEW, first)
    store.submit("b", target="first")
    assert lanes_of(store, "a", "b") == ["new", "first"]


def test_a_loop_moves_only_the_targets_that_it_serves(store):
    store.submit("a")
    store.configure(NEW)
    assert not QuotaMoves(store.db).look(store.config, Scope(frozenset()), store.now)
    assert lanes_of(store, "a") == ["api"]


def test_the_maintenance_loop_moves_a_queue_before_it_wakes_its_lane(store):
    store.submit("a")
    store.configure(NEW)
    serving, woken = (store.config, store.scope), []
    due_jobs = DueJobs(store.db, lambda: serving, woken.extend)
    due_jobs(StoreUptime())
    assert lanes_of(store, "a") == ["new"]
    due_jobs(StoreUptime())
    assert woken == [DueLane("new", "api")]


@pytest.mark.parametrize(("overrides", "sent"), [({}, 1), ({"url": "http://127.0.0.1/"}, 3)])
def test_an_earlier_runs_calls_count_unless_it_went_to_a_bare_url(store, overrides, sent):
    limits = 'limits = ["4/hour"]\n'
    store.configure(limits)
    deliver(store, send(store, rows(*"abc")))
    store.configure(limits + NEW)
    scope = Scope(store.scope.targets, send(store, rows(*"def")).id)
    QuotaMoves(store.db).look(store.config.with_run_limits({"api": overrides}), scope, store.now)
    assert len(store.order("new", scope=scope, until_s=60)) == sent


def test_a_run_moves_with_its_target(store):
    run = send(store, rows(*"ab"))
    deploy(store, NEW)
    assert len(store.order("new", scope=Scope(store.scope.targets, run.id))) == 2


def test_what_was_spent_in_every_quota_on_the_way_counts_after_a_return(store):
    limits = 'limits = ["10/hour"]\n'
    for quota in ("api", "x", "y"):
        store.now += 60
        deploy(store, f'{limits}quota = "{quota}"')
        store.submit(*(f"{quota}{n}" for n in range(3)))
        store.drain(quota)
    store.now += 60
    deploy(store, limits)
    store.submit(*"abcd")
    assert store.order("api", until_s=60) == ["a"]


def test_the_newer_configuration_wins_though_it_had_no_job_to_move(store):
    old_look = deploy(store)
    deploy(store, NEW)
    store.submit("a")
    old_look()
    assert lanes_of(store, "a") == ["new"]


@pytest.mark.parametrize("need", [None, "a waiting job", "a dead job", "a pause", "a key's limit"])
def test_a_removed_targets_quota_is_forgotten_once_nothing_needs_it(store, need):
    deploy(store, more=OTHER.format("old"))
    store.submit("a", target="other")
    if need != "a waiting job":
        store.drain("old", respond=lambda claim: (422 if need == "a dead job" else 200,))
    if need == "a pause":
        lanes.pause(store.backend, "other")
    if need == "a key's limit":
        lanes.set_limits(store.backend, "other/k", ["1/hour"])
    look = deploy(store)
    store.now += target_quotas.REMOVED_AFTER_S - 100
    look()
    assert store.db.write(target_quotas.lock).keys() == {"api", "other"}
    store.now += 200
    look()
    assert store.db.write(target_quotas.lock).keys() == ({"api", "other"} if need else {"api"})


@pytest.mark.parametrize(
    ("asked", "reads"), [({}, 0), ({"lane": "api"}, 1), ({"target": "api"}, 1)]
)
def test_status_reads_the_quotas_at_most_once(store, asked, reads):
    deploy(store, NEW)
    sent = []
    event.listen(store.db.engine, "before_cursor_execute", lambda *args: sent.append(args[2]))
    lanes.get_status(store.backend, **asked)
    assert sum("target_quotas.target, target_quotas.quota" in each for each in sent) == reads


def test_a_change_to_one_target_takes_no_other_back(store):
    store.submit("a")
    old = QuotaMoves(store.db)
    old.look(store.config, store.scope, store.now)
    deploy(store, NEW)
    store.configure(more=OTHER.format("registered"))
    old.look(store.config, store.scope, store.now)
    assert lanes_of(store, "a") == ["new"]


@pytest.mark.parametrize("lane", ["api", "api/k"])
def test_controls_follow_a_target_that_has_no_jobs(store, lane):
    deploy(store)
    lanes.pause(store.backend, lane)
    lanes.set_limits(store.backend, lane, ["1/hour"])
    deploy(store, NEW)
    store.submit("a", "b", key="k")
    assert store.order("new/k") == []
    lanes.resume(store.backend, lane)
    assert store.order("new/k", until_s=60) == ["a"]
    deploy(store)
    assert paused(store) == []


def test_a_new_key_does_not_escape_a_pause_before_its_submitters_file_is_deployed(store):
    deploy(store)
    lanes.pause(store.backend, "api")
    store.configure(NEW)
    store.submit("a", key="k")
    assert (lanes_of(store, "a"), store.order("api/k")) == (["api/k"], [])


def test_a_resumed_key_does_not_escape_the_pause_of_the_quota_that_it_joins(store):
    deploy(store, more=OTHER.format("new"))
    store.submit("a", key="k")
    lanes.pause(store.backend, "api"), lanes.pause(store.backend, "new")
    lanes.resume(store.backend, "api/k")
    deploy(store, NEW, OTHER.format("new"))
    assert (lanes_of(store, "a"), store.order("new/k")) == (["new/k"], [])


def test_a_pause_of_the_lane_with_no_key_reaches_no_key_in_the_new_quota(store):
    deploy(store)
    lanes.pause(store.backend, "api/")
    deploy(store, NEW)
    store.submit("a"), store.submit("b", key="k")
    assert (store.order("new"), store.order("new/k")) == ([], ["b"])


@pytest.mark.parametrize("batch", ["", "batch = { size = 2 }\n"])
def test_an_older_replica_hands_a_job_to_the_new_quota_of_its_step(store, api, batch):
    first = f'[targets.first]\nurl = "{api.url}"\nthen = "api"\n{batch}'
    deploy(store, NEW, first + NEW)
    store.configure(more=first + 'quota = "api"')
    store.submit("a", target="first", key="k")
    [claim] = store.claim("new/k")
    members = tuple(each.job for each in claim.members)
    store.exchange("new/k", reports=[replace(Engine(store, api).call(claim), members=members)])
    assert [(claim.id, claim.target) for claim in store.claim("new/k")] == [("a", "api")]


@pytest.mark.parametrize(
    ("deployed", "group", "lane", "state"),
    [(True, "g", "new", "waiting"), (False, "g", "second", "waiting"), (True, "h", "api", "dead")],
)
def test_a_worker_chooses_no_quota_and_no_other_group(store, deployed, group, lane, state):
    second = f'[targets.second]\nurl = "http://127.0.0.1/"\ngroup = "{group}"\n'
    if deployed:
        deploy(store, 'group = "g"', second + NEW)
    store.configure('group = "g"', second)
    store.submit("a")
    report = store.report(*store.claim())
    sequel = Sequel(handover=Handover("second", "elsewhere", Cost()))
    store.exchange(reports=[replace(report, result=replace(report.result, sequel=sequel))])
    assert (store.job("a").lane, store.job("a").state) == (lane, state)


def test_a_step_goes_where_its_quota_went_during_the_wait_for_the_lanes(store, api, monkeypatch):
    if store.db.is_sqlite:
        pytest.skip("a writer has all of SQLite locked")
    first = f'[targets.first]\nurl = "{api.url}"\nthen = "api"\n'
    deploy(store, NEW, first)
    store.submit("a", target="first")
    stale, read = [{"api": "api"}], target_quotas.in_use
    monkeypatch.setattr(
        target_quotas, "in_use", lambda *args: stale.pop() if args[-1] and stale else read(*args)
    )
    Engine(store, api).turn("first")
    assert (stale, lanes_of(store, "a")) == ([], ["new"])


@pytest.mark.parametrize(("kind", "at_once"), [("limits", "a"), ("overall_limits", "abc")])
def test_any_loop_finishes_a_move_that_was_cut_off(store, monkeypatch, kind, at_once):
    monkeypatch.setattr(moves, "AT_ONCE", 1)
    limits = f'{kind} = ["10/hour"]\n'
    old_look = deploy(store, limits)
    for key in "abc":
        store.submit(key, key=key)
    store.configure(limits + NEW)
    store.db.write(moves.begin, store.config, store.scope, {"api"})
    assert [key for key in "abc" if lanes_of(store, key) == [f"new/{key}"]] == list(at_once)
    old_look()
    assert lanes_of(store, *"abc") == ["new/a", "new/b", "new/c"]


@pytest.mark.parametrize("own", ["", NEW])
def test_a_lane_filter_finds_the_jobs_that_a_move_has_not_reached(store, monkeypatch, own):
    monkeypatch.setattr(moves, "AT_ONCE", 1)
    deploy(store, more=OTHER.format("other"))
    for key in "abc":
        store.submit(key, key=key)
    store.submit("spared", key="c", target="other")
    store.configure(NEW, OTHER.format("other"))
    store.db.write(moves.begin, store.config, store.scope, {"api"})
    store.configure(own, OTHER.format("other"))
    assert lanes_of(store, *"abc") == ["new/a", "api/b", "api/c"]
    for name, waiting in [("api", 3), ("new", 3), ("api/c", 1), ("new/c", 1), ("new/", 0)]:
        assert lanes.get_status(store.backend, lane=name).counts.waiting == waiting
    assert jobs.cancel(store.backend, JobFilter(lane="api")) == 3


def test_an_older_submitter_goes_straight_to_the_new_lane(store, monkeypatch):
    """Locking its own lane first could deadlock with a transaction that needs both."""
    if store.db.is_sqlite:
        pytest.skip("a writer has all of SQLite locked")
    store.submit("a")
    deploy(store, NEW)
    store.configure()
    store.submit("b")
    locked, lock = set(), UnitOfWork.lock_and_read
    monkeypatch.setattr(
        UnitOfWork,
        "lock_and_read",
        lambda work, names, *queries: locked.update(names) or lock(work, names, *queries),
    )
    store.submit("c")
    assert (locked, lanes_of(store, "c")) == ({"new"}, ["new"])
