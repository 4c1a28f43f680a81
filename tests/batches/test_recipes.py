"""The recipes of docs/batches.md, each against a stand-in for its API.

Every stand-in refuses the row named "bad" in the way that its API would.
"""

import json
import re
from pathlib import Path

import pytest

from tests.support.batches import response_of

DOCS = (Path(__file__).parents[2] / "docs/batches.md").read_text()
NAMES = ["bad" if n == 7 else f"Name {n}" for n in range(24)]
ROWS = [{"name": name, "text": name, "email": f"{n}@example.com"} for n, name in enumerate(NAMES)]


def hubspot(call):
    results, errors = [], []
    for each in reversed(call.json["inputs"]):
        assert each["idProperty"] == "email"
        trace = each["objectWriteTraceId"]
        if each["properties"]["firstname"] == "bad":
            context = {"objectWriteTraceId": [trace]}
            errors.append({"status": "error", "category": "VALIDATION_ERROR", "context": context})
        else:
            made = {"id": f"90{trace}", "properties": each["properties"]}
            results.append(made | {"objectWriteTraceId": trace})
    failed = {"errors": errors, "numErrors": len(errors)} if errors else {}
    return 207 if errors else 200, {"status": "COMPLETE", "results": results, **failed}


def salesforce(call):
    assert call.json["allOrNone"] is False

    def save(record):
        assert record["attributes"] == {"type": "Contact"}
        code = {"bad": "INVALID_EMAIL_ADDRESS", "Name 3": "UNABLE_TO_LOCK_ROW"}.get(
            record["LastName"]
        )
        if code and len(call.json["records"]) > 1:
            return {"success": False, "errors": [{"statusCode": code, "message": "no"}]}
        return {"id": record["LastName"], "success": True, "errors": []}

    return 200, list(map(save, call.json["records"]))


def airtable(call):
    records = call.json["records"]
    assert (call.method, call.json["performUpsert"]) == ("PATCH", {"fieldsToMergeOn": ["Email"]})
    assert len(records) <= 10
    if any(record["fields"]["Name"] == "bad" for record in records):
        return 422, {"error": {"type": "INVALID_VALUE_FOR_COLUMN", "message": "no"}}
    return 200, {"records": [{"id": "rec1", **r} for r in records], "createdRecords": []}


def graph(call):
    def answer(place, request):
        assert (request["method"], request["url"][:7]) == ("PATCH", "/users/")
        if place >= 15:
            error = {"error": {"code": "TooManyRequests"}}
            return {"status": 429, "headers": {"Retry-After": "3"}, "body": error}
        if request["body"]["displayName"] == "bad":
            return {"status": 400, "body": {"error": {"code": "Request_BadRequest"}}}
        return {"status": 200, "body": request["body"]}

    requests = call.json["requests"]
    assert len({request["id"] for request in requests}) == len(requests) <= 20
    responses = [{"id": each["id"], **answer(at, each)} for at, each in enumerate(requests)]
    return 200, {"responses": responses[::-1]}


def elasticsearch(call):
    assert (call.headers["Content-Type"], call.body[-1:]) == ("application/x-ndjson", b"\n")
    lines, items = list(map(json.loads, call.body.splitlines())), []
    for action, source in zip(lines[::2], lines[1::2], strict=True):
        assert action == {"index": {"_id": source["email"]}}
        result = {"_id": source["email"], "status": 201, "result": source["name"]}
        if source["name"] == "bad":
            result |= {"status": 400, "error": {"type": "document_parsing_exception"}}
        items.append({"index": result})
    return 200, {"errors": any("error" in item["index"] for item in items), "items": items}


def embeddings(call):
    texts = call.json["input"]
    assert call.json["model"] == "text-embedding-3-small"
    if "bad" in texts:
        return 400, {"error": {"type": "invalid_request_error", "message": "too long"}}
    data = [{"index": at, "embedding": [0.5], "of": text} for at, text in enumerate(texts)]
    return 200, {"object": "list", "data": data[::-1], "usage": {"total_tokens": 9}}


def json_rpc(call):
    def answer(request):
        bad = request["name"] == "bad"
        outcome = {"error": {"code": -32602}} if bad else {"result": request["name"]}
        return {"jsonrpc": "2.0", "id": request["id"], **outcome}

    return 200, list(map(answer, reversed(call.json)))


def mailchimp(call):
    good = [each for each in call.json["members"] if each["name"] != "bad"]
    bad = [each["email_address"] for each in call.json["members"] if each not in good]
    errors = [{"email_address": address, "error": "looks fake"} for address in bad]
    return 200, {"new_members": good[::2], "updated_members": good[1::2], "errors": errors}


def composite(call):
    def answer(request):
        status = 400 if request["name"] == "bad" else 201
        return {"referenceId": request["referenceId"], "httpStatusCode": status, "body": request}

    return 200, {"compositeResponse": list(map(answer, call.json["compositeRequest"]))}


def sqs(call):
    entries = call.json["Entries"]
    failed = [{"Id": each["Id"], "Code": "Invalid"} for each in entries if each["name"] == "bad"]
    return 200, {"Successful": [e for e in entries if e["name"] != "bad"], "Failed": failed}


def check(engine, target, stand_in):
    engine.api.respond = stand_in
    engine.submit(ROWS, target)
    engine.run(target, for_s=60)
    assert (engine.ids("dead"), engine.states["succeeded"]) == ([7], 23)
    for job, name in zip(engine.jobs, NAMES, strict=True):
        assert name == "bad" or f'"{name}"' in json.dumps(response_of(job))
        assert not job.uncertain
    assert len(engine.api.calls) <= 11


@pytest.mark.parametrize("api_", [hubspot, salesforce, airtable, graph, elasticsearch, embeddings])
def test_recipe(engine, monkeypatch, api_):
    name = api_.__name__
    recipe = re.search(rf"```toml\n(\[targets\.{name}\].*?)```", DOCS, re.DOTALL)[1]
    monkeypatch.setenv(re.search(r"\$\{(\w+)\}", recipe)[1], "a-test-secret")
    engine.load(recipe)
    check(engine, name, api_)


@pytest.mark.parametrize(
    ("row", "stand_in"),
    [
        ("JSON-RPC", json_rpc),
        ("Mailchimp members", mailchimp),
        ("Salesforce composite", composite),
        ("Lists named as in Amazon SQS", sqs),
    ],
)
def test_other_shape(engine, row, stand_in):
    batch = re.search(rf"^\| {row} \| `\{{(.*)\}}` \|$", DOCS, re.MULTILINE)[1]
    item = 'body = { name = "{name}", email_address = "{email}", referenceId = "{email}" }'
    engine.configure(batch, item)
    check(engine, "bulk", stand_in)
