from django.db import models


class Shop(models.Model):
    name = models.SlugField(primary_key=True)
    """Also the shop's key in Paceline."""
    reachable = models.BooleanField(default=True)


class Order(models.Model):
    shop = models.ForeignKey(Shop, models.CASCADE)
    total = models.IntegerField()
    remote_id = models.TextField(null=True)
    """What the shop's API calls the order, once it has it."""


class Product(models.Model):
    shop = models.ForeignKey(Shop, models.CASCADE)
    sku = models.SlugField()
    count = models.IntegerField()

    class Meta:
        unique_together = ("shop", "sku")
