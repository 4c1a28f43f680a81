"""The OpenAPI document, made from the operations' own types."""

import inspect
from functools import cache
from typing import Any, Final

import msgspec
from msgspec import Struct

from paceline.operations.index import all_operations
from paceline.operations.operation import Operation

Schema = dict[str, Any]

_ERRORS: Final = {
    "400": "The request is refused, and nothing of it was accepted.",
    "401": "The token is missing, wrong or revoked.",
    "403": "The token's role or scope is not enough.",
    "404": "There is no such thing, or the token may not see it.",
    "413": "The request is too large.",
    "503": "The store is unavailable. Trying again is safe.",
}


class Error(Struct):
    error: str


@cache
def document() -> Schema:
    operations = all_operations()
    kinds = [kind for each in operations for kind in (each.request_type, each.response_type)]
    (error, *schemas), components = msgspec.json.schema_components(
        [Error, *kinds], ref_template="#/components/schemas/{name}"
    )
    paths: dict[str, Schema] = {}
    for operation, given, returned in zip(operations, schemas[::2], schemas[1::2], strict=True):
        arguments = components.pop(given["$ref"].rpartition("/")[2])
        described = _describe(operation, arguments, returned)
        paths.setdefault(operation.path, {})[operation.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Paceline", "version": "1", "description": "Times are epoch seconds."},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "responses": {code: _body(error, description=text) for code, text in _ERRORS.items()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation[..., Any], arguments: Schema, returned: Schema) -> Schema:
    summary, _, more = (inspect.getdoc(operation.function) or "").partition("\n\n")
    described: Schema = {
        "operationId": operation.name,
        "tags": [operation.function.__module__.split(".")[2]],
        "summary": summary,
        "description": f"{more}\n\nNeeds the {operation.role} role.".strip(),
        "responses": {
            "200": _body(returned, description="Done."),
            **{code: {"$ref": f"#/components/responses/{code}"} for code in _ERRORS},
        },
    }
    required = arguments.get("required", [])
    if operation.method == "POST":
        return described | {"requestBody": _body(arguments, required=bool(required))}
    parameters = [
        {"name": name, "in": "query", "required": name in required, "schema": _not_null(schema)}
        for name, schema in arguments["properties"].items()
    ]
    return described | {"parameters": parameters}


def _body(schema: Schema, **more: object) -> Schema:
    return {**more, "content": {"application/json": {"schema": schema}}}


def _not_null(schema: Schema) -> Schema:
    """A query says null by leaving the parameter out."""
    if "anyOf" not in schema:
        return schema
    options = [option for option in schema["anyOf"] if option != {"type": "null"}]
    return options[0] if len(options) == 1 else {"anyOf": options}
