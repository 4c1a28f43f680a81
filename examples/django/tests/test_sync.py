from contextlib import suppress

from django.db import transaction
from shops import sync
from shops.models import Order, Shop

from paceline.testing import Response


def test_an_order_is_sent_until_the_shop_has_it(web, paceline_sandbox):
    paceline_sandbox.reply("order", 429, 503, {"id": "A-7"})
    web.post("/acme/orders/5")
    paceline_sandbox.run_all()
    assert Order.objects.get().remote_id == "A-7"
    assert len({call.headers["Idempotency-Key"] for call in paceline_sandbox.requests}) == 1


def test_an_order_that_is_rolled_back_is_not_sent(web, paceline_sandbox):
    with suppress(ZeroDivisionError), transaction.atomic():
        sync.place_order(Shop.objects.get(name="acme"), 5)
        raise ZeroDivisionError
    assert paceline_sandbox.run_all() == []


def test_thirty_changes_of_stock_cost_one_call(web, paceline_sandbox):
    for count in range(1, 31):
        web.put(f"/acme/stock/mug/{count}")
    paceline_sandbox.run_all()
    assert [call.json for call in paceline_sandbox.requests] == [{"count": 30}]


def test_each_shop_is_resynced_every_night_at_its_own_time(web, paceline_sandbox):
    for name in ("acme", "zenith"):
        web.put(f"/{name}/stock/mug/3")
    paceline_sandbox.advance("24h")
    paceline_sandbox.run_all()
    resyncs = paceline_sandbox.jobs("resync")
    assert sorted(job.key for job in resyncs) == ["acme", "zenith"]
    assert len({job.created_at for job in resyncs}) == 2
    assert len(paceline_sandbox.jobs("stock")) == 4


def test_a_shop_can_ask_for_a_resync(web, paceline_sandbox):
    web.put("/acme/stock/mug/3")
    paceline_sandbox.run_all()
    web.post("/acme/resync")
    paceline_sandbox.run_all()
    assert [call.json for call in paceline_sandbox.requests] == [{"count": 3}] * 2


def test_a_shop_sees_only_its_own_sync(web, paceline_sandbox):
    paceline_sandbox.reply("order", Response(422, {"error": "no such currency"}))
    web.post("/acme/orders/5")
    paceline_sandbox.run_all()
    web.post("/zenith/orders/6")
    acme, zenith = web.get("/acme").json(), web.get("/zenith").json()
    assert (acme["to_send"], acme["failures"]) == (0, ["no such currency"])
    assert (zenith["to_send"], zenith["failures"]) == (1, [])


def test_a_shop_that_revokes_access_is_marked_and_keeps_its_orders(web, paceline_sandbox):
    paceline_sandbox.reply("order", 401)
    web.post("/acme/orders/5")
    paceline_sandbox.advance("2h")
    assert web.get("/acme").json() == {"reachable": False, "to_send": 1, "failures": []}
    paceline_sandbox.reply("order", {"id": "A-7"})
    paceline_sandbox.run_all()
    assert web.get("/acme").json() == {"reachable": True, "to_send": 0, "failures": []}


def test_nothing_is_left_of_a_shop_that_uninstalls(web, paceline_sandbox):
    for name in ("acme", "zenith"):
        web.post(f"/{name}/orders/5")
    web.delete("/acme")
    assert [job.key for job in paceline_sandbox.jobs()] == ["zenith"]
    assert [each.name for each in paceline_sandbox.client.schedules.list()] == ["resync-zenith"]
