"""Settings for a laptop. libpq's own variables, such as PGHOST, say where PostgreSQL is."""

import os

DEBUG = True
SECRET_KEY = "only for this example"
INSTALLED_APPS = ["shops"]
ROOT_URLCONF = "shops.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": os.environ.get("PGDATABASE", "shops"),
        "CONN_MAX_AGE": 60,
        "CONN_HEALTH_CHECKS": True,
    }
}
