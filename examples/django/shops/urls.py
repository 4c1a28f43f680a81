"""The views. A real application would also check who is asking."""

from django.http import HttpRequest, JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.views import View

from shops import sync, tasks
from shops.models import Shop


class ShopView(View):
    def put(self, request: HttpRequest, name: str) -> JsonResponse:
        sync.install(name)
        return JsonResponse({})

    def get(self, request: HttpRequest, name: str) -> JsonResponse:
        return JsonResponse(sync.progress(get_object_or_404(Shop, name=name)))

    def delete(self, request: HttpRequest, name: str) -> JsonResponse:
        sync.uninstall(get_object_or_404(Shop, name=name))
        return JsonResponse({})


class OrderView(View):
    def post(self, request: HttpRequest, name: str, total: int) -> JsonResponse:
        order = sync.place_order(get_object_or_404(Shop, name=name), total)
        return JsonResponse({"order": order.pk})


class StockView(View):
    def put(self, request: HttpRequest, name: str, sku: str, count: int) -> JsonResponse:
        sync.set_stock(get_object_or_404(Shop, name=name), sku, count)
        return JsonResponse({})


class ResyncView(View):
    def post(self, request: HttpRequest, name: str) -> JsonResponse:
        job = tasks.resync.submit(key=get_object_or_404(Shop, name=name).name)
        return JsonResponse({"job": job.id})


urlpatterns = [
    path("<slug:name>", ShopView.as_view()),
    path("<slug:name>/orders/<int:total>", OrderView.as_view()),
    path("<slug:name>/stock/<slug:sku>/<int:count>", StockView.as_view()),
    path("<slug:name>/resync", ResyncView.as_view()),
]
