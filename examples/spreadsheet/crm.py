"""A small CRM in Django REST framework. A PUT creates or updates the contact with that number.

python crm.py [PORT]
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import django
from django.conf import settings

folder = tempfile.TemporaryDirectory()
settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1"],
    SECRET_KEY="only for this example",
    DATABASES={
        "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": Path(folder.name, "crm.db")}
    },
    REST_FRAMEWORK={"DEFAULT_AUTHENTICATION_CLASSES": [], "UNAUTHENTICATED_USER": None},
)
django.setup()

from django.core.servers.basehttp import run  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.db import connection, models  # noqa: E402
from django.urls import path  # noqa: E402
from rest_framework import generics, serializers, status  # noqa: E402
from rest_framework.response import Response  # noqa: E402


class Contact(models.Model):
    customer_no = models.CharField(max_length=20, unique=True, editable=False)
    email = models.EmailField()
    phone = models.CharField(max_length=30, blank=True)
    employees = models.PositiveIntegerField()
    signed_up = models.DateField()
    tags = models.JSONField(default=list)
    writes = models.PositiveIntegerField(default=0, editable=False)

    class Meta:
        app_label = "crm"


class ContactSerializer(serializers.ModelSerializer):
    tags = serializers.ListField(child=serializers.SlugField(), required=False)

    class Meta:
        model = Contact
        fields = "__all__"


class Upsert(generics.GenericAPIView):
    def put(self, request: Any, customer_no: str) -> Response:
        known = Contact.objects.filter(customer_no=customer_no).first()
        contact = ContactSerializer(known, data=request.data)
        contact.is_valid(raise_exception=True)
        contact.save(customer_no=customer_no, writes=known.writes + 1 if known else 1)
        return Response(contact.data, status.HTTP_200_OK if known else status.HTTP_201_CREATED)


listing = generics.ListAPIView.as_view(
    queryset=Contact.objects.order_by("customer_no"), serializer_class=ContactSerializer
)
urlpatterns = [path("contacts/", listing), path("contacts/<customer_no>/", Upsert.as_view())]

if __name__ == "__main__":
    with connection.schema_editor() as schema:
        schema.create_model(Contact)
    port = int(sys.argv[1]) if sys.argv[1:] else 8001
    run("127.0.0.1", port, get_wsgi_application(), threading=True)
