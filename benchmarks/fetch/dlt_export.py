# type: ignore
"""Exports every user's orders with dlt's REST source and its default retries. Nothing is loaded."""

import json
import sys

from dlt.sources.rest_api import rest_api_source

url, size, mode = sys.argv[1:]
first = {"_page": 1, "_limit": size}
orders = {"path": "users/{resources.users.id}/orders", "params": first}
source = rest_api_source(
    {
        "client": {"base_url": url, "paginator": "header_link"},
        "resources": [
            {"name": "users", "endpoint": {"path": "users", "params": first}, "selected": False},
            {"name": "orders", "endpoint": orders, "parallelized": mode == "parallel"},
        ],
    }
)
with open("out.jsonl", "w") as file:  # noqa: PTH123
    file.writelines(json.dumps(order) + "\n" for order in source)
