# type: ignore
"""Django REST framework, serving one table through each of its three paginators."""

import os

import django
from django.conf import settings

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="benchmark",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["DATABASE"]}},
    REST_FRAMEWORK={
        "PAGE_SIZE": 20,
        "DEFAULT_AUTHENTICATION_CLASSES": [],
        "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
        "UNAUTHENTICATED_USER": None,
    },
)
django.setup()

# These need the settings.
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.db import models  # noqa: E402
from django.urls import path  # noqa: E402
from rest_framework import generics, pagination, serializers  # noqa: E402


class User(models.Model):
    name = models.TextField()
    email = models.TextField()

    class Meta:
        app_label = "crm"
        db_table = "users"


class UserSerializer(serializers.ModelSerializer):
    class Meta:
        model = User
        fields = "__all__"


class ById(pagination.CursorPagination):
    ordering = "id"


users = {"queryset": User.objects.order_by("id"), "serializer_class": UserSerializer}
urlpatterns = [
    path(name, generics.ListAPIView.as_view(pagination_class=paginator, **users))
    for name, paginator in (
        ("pages", pagination.PageNumberPagination),
        ("offsets", pagination.LimitOffsetPagination),
        ("cursors", ById),
    )
]
app = get_wsgi_application()
