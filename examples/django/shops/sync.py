"""Everything that the application asks of Paceline."""

from functools import cache

from django.db import connection, transaction

import paceline
from shops.models import Order, Product, Shop


@cache
def client() -> paceline.Client:
    """Made on first use, since it imports the tasks, and they import this module."""
    return paceline.Client()


@transaction.atomic
def install(name: str) -> None:
    if Shop.objects.get_or_create(name=name)[1]:
        # Spread, so that the shops do not all start in the same second.
        client().schedules.add(
            f"resync-{name}", "0 3 * * *", target="resync", key=name, spread="2h"
        )


def uninstall(shop: Shop) -> None:
    """Deletes the shop first, so that nothing submits for it after the erasure."""
    name = shop.name
    shop.delete()
    client().erase(key=name)


@transaction.atomic
def place_order(shop: Shop, total: int) -> Order:
    """The order and its job are committed together, or neither is."""
    order = Order.objects.create(shop=shop, total=total)
    payload = {"order": order.pk, "total": total}
    client().submit("order", payload, key=shop.name, connection=connection)
    return order


@transaction.atomic
def set_stock(shop: Shop, sku: str, count: int) -> None:
    product, _ = Product.objects.update_or_create(shop=shop, sku=sku, defaults={"count": count})
    send_stock(product)


def send_stock(product: Product) -> None:
    """Call this with the product's row locked, so that the newest job has the newest count."""
    client().submit(
        "stock",
        {"sku": product.sku, "count": product.count},
        key=product.shop_id,
        replace_key=product.sku,
        delay=2,  # Changes within two seconds share a call.
        connection=connection,
    )


def progress(shop: Shop) -> dict[str, object]:
    counts = client().status(key=shop.name).counts
    failures = [each.message or each.cause for each in client().causes(key=shop.name)]
    return {"reachable": shop.reachable, "to_send": counts.unfinished, "failures": failures}
