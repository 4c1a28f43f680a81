"""Stands in for the shops' API. It allows each shop two calls a second."""

import uuid

from flask import Flask, request
from flask_limiter import Limiter

app = Flask(__name__)
Limiter(
    lambda: request.path.split("/")[1],
    app=app,
    application_limits=["2/second"],
    storage_uri="memory://",
    headers_enabled=True,
)


@app.post("/<shop>/orders")
@app.put("/<shop>/stock/<sku>")
def accept(shop: str, sku: str = "") -> dict[str, str]:
    print(request.path, request.json, flush=True)
    return {"id": uuid.uuid4().hex[:8]}
