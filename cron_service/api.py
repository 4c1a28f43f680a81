"""The REST API: a route for each operation."""

from functools import cache, partial
from typing import Any

import msgspec
from flask import Blueprint, Response, request
from msgspec import Struct
from msgspec import inspect as types

from cron_service import openapi
from cron_service.auth import Authenticator
from paceline.base import tracing
from paceline.base.errors import InputError
from paceline.base.tables import keys_of
from paceline.jobs import payloads
from paceline.operations.index import all_operations
from paceline.operations.operation import Operation


def blueprint(authenticator: Authenticator) -> Blueprint:
    routes = Blueprint("api", __name__)

    def serve(operation: Operation[..., Any]) -> Response:
        backend = authenticator.for_bearer()
        backend.require_role(operation.role)  # Before the body is read.
        arguments = operation.from_request(_read_request(operation))
        with tracing.carrying(tracing.from_headers(request.headers)):
            return _json(operation(backend, **arguments))

    for operation in all_operations():
        view = partial(serve, operation)
        routes.add_url_rule(operation.path, operation.name, view, methods=[operation.method])

    @routes.get("/api/openapi.json")
    def openapi_document() -> Response:
        authenticator.for_bearer()
        return _json(openapi.document())

    return routes


def _read_request(operation: Operation[..., Any]) -> Struct:
    try:
        if operation.method == "POST":
            if request.args:  # A filter put there by mistake must not be ignored.
                raise InputError("a POST takes its arguments as a JSON body, not in the URL")
            return msgspec.json.decode(request.get_data() or b"{}", type=operation.request_type)
        lists = _list_fields(operation.request_type)
        query = {name: all if name in lists else all[-1] for name, all in request.args.lists()}
        return msgspec.convert(query, operation.request_type, strict=False)
    except RecursionError:
        raise InputError(f"the request is nested more than {payloads.MAX_NESTING} deep") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        problem = f"the request cannot be read: {error}"
        if "unknown field" in problem and " - at `$" not in problem:  # At the top level.
            problem += f"; it takes {', '.join(sorted(keys_of(operation.request_type))) or 'none'}"
        raise InputError(problem) from None


@cache
def _list_fields(kind: type[Struct]) -> set[str]:
    def is_list(info: types.Type) -> bool:
        options = info.types if isinstance(info, types.UnionType) else (info,)
        return any(isinstance(option, types.CollectionType) for option in options)

    return {f.name for f in msgspec.structs.fields(kind) if is_list(types.type_info(f.type))}


def _json(value: object) -> Response:
    return Response(payloads.encode(value), mimetype="application/json")
