"""A WSGI app on Django REST framework. A call takes WORK_S, and RATE such as "5/s" throttles."""

import os
import time
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import path

THROTTLES = ["rest_framework.throttling.AnonRateThrottle"] if os.environ["RATE"] else []

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1"],
    REST_FRAMEWORK={
        "DEFAULT_AUTHENTICATION_CLASSES": [],
        "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
        "DEFAULT_THROTTLE_CLASSES": THROTTLES,
        "DEFAULT_THROTTLE_RATES": {"anon": os.environ["RATE"]},
        "UNAUTHENTICATED_USER": None,
    },
)
application = get_wsgi_application()

# These read the settings as they are imported.
from rest_framework.decorators import api_view  # noqa: E402
from rest_framework.response import Response  # noqa: E402


def create_user(request: Any) -> Any:
    time.sleep(float(os.environ["WORK_S"]))
    return Response({"id": request.data["id"], "created": True})


urlpatterns = [path("", api_view(["POST"])(create_user))]
