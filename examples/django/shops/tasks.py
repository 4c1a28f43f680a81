"""The application's code that Paceline runs."""

import os
from typing import Any

import django
from django.db import transaction

import paceline

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shops.settings")
django.setup()

from shops import sync  # noqa: E402
from shops.models import Order, Product, Shop  # noqa: E402


@paceline.task
def order_accepted(job: dict[str, Any]) -> None:
    Order.objects.filter(pk=job["input"]["order"]).update(remote_id=job["response"]["id"])
    Shop.objects.filter(name=job["key"]).update(reachable=True)


@paceline.task
def shop_unreachable(hold: dict[str, Any]) -> None:
    """The API has refused the shop's calls for ten minutes, as when its access is revoked."""
    Shop.objects.filter(name=hold["key"]).update(reachable=False)


@paceline.task
def resync() -> None:
    """Sends all of one shop's stock again."""
    with transaction.atomic():
        for product in Product.objects.select_for_update().filter(shop=paceline.current_job().key):
            sync.send_stock(product)
