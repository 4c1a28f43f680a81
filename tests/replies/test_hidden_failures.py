"""A 2xx that reports a failure, and a record that only looks like one."""

import json

import pytest

from paceline.replies import Rule, read_reply


def encoded(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def read(body, status=200, method="POST", sent=b""):
    return read_reply(
        status, {}, encoded(body), 0, method=method, request_body=encoded(sent), expects_json=True
    )


ERRORS = [{"statusCode": "REQUIRED_FIELD_MISSING", "message": "Name"}]
ENVELOPES = {
    "Kinto": ("responses", {"status": 201, "body": {}}, {"status": 400, "path": "/", "body": {}}),
    "Graph": ("responses", {"id": "1", "status": 204}, {"id": "2", "status": 404}),
    "Salesforce": (None, {"id": "1", "success": True}, {"success": False, "errors": ERRORS}),
    "Salesforce update": (None, {"success": True}, {"id": "2", "success": False, "errors": ERRORS}),
    "Salesforce composite": (
        "compositeResponse",
        {"httpStatusCode": 201, "body": {}},
        {"httpStatusCode": 400, "body": [], "referenceId": "b"},
    ),
    "Meta": (None, {"code": 200, "body": "{}"}, {"code": 400, "headers": [], "body": "{}"}),
    "JSON-RPC": (
        None,
        {"jsonrpc": "2.0", "id": 1, "result": 1},
        {"jsonrpc": "2.0", "id": 2, "error": {"code": -32602}},
    ),
    "GraphQL": (None, {"data": {}}, {"data": None, "errors": [{"message": "No"}]}),
    "CouchDB": (None, {"ok": True, "id": "a"}, {"id": "b", "error": "conflict", "reason": "x"}),
    "SCIM": ("Operations", {"status": "201"}, {"bulkId": "b", "status": "409", "response": {}}),
    "Google": ("responses", {}, {"error": {"code": 3, "message": "Bad image"}}),
    "Zoho": ("data", {"status": "success"}, {"status": "error", "code": "INVALID_DATA"}),
    "by row": ("results", {"row": 1}, {"row": 2, "status": "failed", "error": "No email"}),
}


@pytest.mark.parametrize("size", [2, 10_000])
@pytest.mark.parametrize("name", ENVELOPES)
def test_a_failed_part_fails_the_job_wherever_it_is(name, size):
    key, good, bad = ENVELOPES[name]

    def cause(parts):
        return read({key: parts} if key else parts).cause

    assert cause([good] * size) == ""
    assert cause([good] * size + [bad, good]) == "HTTP 200: partial failure"


@pytest.mark.parametrize(
    "body",
    [
        {"Successful": [{"Id": "1"}], "Failed": [{"Id": "2", "Code": "X"}]},
        {"FailedRecordCount": 1, "Records": []},
        {"UnprocessedItems": {"table": [{}]}},
        {"kind": "bigquery#tableDataInsertAllResponse", "insertErrors": [{"index": 1}]},
        {"hasErrors": True, "results": []},
        {"success": True, "results": [{"success": True}, {"success": False}]},
    ],
    ids=str,
)
def test_a_summary_of_failed_parts(body):
    assert read(body).cause == "HTTP 200: partial failure"


@pytest.mark.parametrize(
    ("part", "outcome"),
    [
        ({"success": False, "errors": [{"statusCode": "UNABLE_TO_LOCK_ROW"}]}, "retry"),
        ({"status": 429, "body": {}}, "throttled"),
    ],
)
def test_only_a_batch_of_one_part_is_sent_again(part, outcome):
    assert read({"responses": [part]}).outcome == outcome
    assert read({"responses": [part, {"status": 200}]}).outcome == "fail"


@pytest.mark.parametrize(
    "body",
    [
        {"results": [{"id": 1, "url": "/gone", "status": 404}]},
        {"items": [{"status": 500}]},
        {"data": [{"id": 1, "code": 404, "body": "Not found"}]},
        [{"id": 1, "name": "build", "success": False}],
        [{"id": 1, "name": "build", "status": "failed", "error": "Out of memory"}],
        {"id": 7, "results": [{"success": False, "error": "timeout"}]},
        {"name": "nightly", "checks": [{"success": False, "error": "timeout"}]},
        {"responses": [{"status": 200, "body": {"status": 404}}]},
        {"results": [{"error": None}, {"errors": []}, {"error": {"code": 0}}]},
        {"Failed": [], "FailedRecordCount": 0, "UnprocessedItems": {}},
    ],
    ids=str,
)
def test_a_records_own_fields_fail_nothing(body):
    assert read(body).outcome == "success"


def test_a_lookup_returns_records_and_not_parts():
    assert read([{"success": False, "error": "timeout"}], method="GET").outcome == "success"
    assert read({"id": 7, "success": False}, method="GET").outcome == "success"
    assert read({"success": False}, method="GET").outcome == "fail"


LOG = {"status": 500, "body": "Oops", "success": False, "error": "timeout"}


@pytest.mark.parametrize(
    ("sent", "body", "outcome"),
    [
        ({"success": False, "n": 1}, {"id": 7, "success": False}, "success"),
        ({"success": "FALSE"}, {"id": 7, "success": False}, "success"),
        (b"ok=false&n=1", {"ok": False, "n": 1}, "success"),
        ({"run": {"ok": False}}, {"id": 7, "ok": False}, "success"),
        ({"ok": False, "password": "x"}, {"pk": 7, "ok": False}, "success"),
        ({"plan": "x"}, {"status": "error", "detail": "No such plan", "field": "plan"}, "fail"),
        ({"status": "error", "message": "x"}, {"status": "error", "message": "x"}, "success"),
        ({"error": {"code": 429}}, {"error": {"code": 429}}, "success"),
        ([LOG, LOG], [{"id": 1, **LOG}, {"id": 2, **LOG}], "success"),
        ({"success": True}, {"id": 7, "success": False}, "fail"),
        ({"success": False, "n": 1}, {"success": False, "message": "Bad n"}, "fail"),
        ({"ok": False}, {"ok": False, "error": "no_text"}, "fail"),
        ({"ok": False}, {"id": 7, "ok": False, "error": "no_text"}, "fail"),
        ({"ok": False, "n": 1}, {"ok": False, "n": 1, "error": "no_text"}, "fail"),
        ([LOG], [{"id": 1, "success": False, "errors": ERRORS}], "fail"),
        ({"requests": [{"body": LOG}]}, {"responses": [{"id": "1", **LOG}]}, "fail"),
    ],
    ids=str,
)
def test_an_echo_of_the_request_is_not_the_apis_word(sent, body, outcome):
    assert read(body, sent=sent).outcome == outcome


def test_a_created_record_is_a_success_unless_it_comes_with_errors():
    assert read({"id": 7, "success": False}, 201).outcome == "success"
    assert read({"id": 7, "success": False, "errors": ERRORS}, 201).outcome == "fail"


def test_a_cause_holds_no_value_of_the_job():
    def cause(plan):
        return read({"code": plan, "error": "unknown_plan"}, 422, sent={"plan": plan}).cause

    assert cause("gold") == cause("silver") == "HTTP 422: unknown_plan"


def test_a_failure_is_seen_wherever_the_reply_is_cut_after_it():
    start = b'{"ok":false'
    whole = start + rb',"error":"n\"o\u00e9","de":[1.5e3,{"a":null},[true]],"z":"' + "é".encode()
    assert {read(whole[:n]).outcome for n in range(len(start), len(whole) + 1)} == {"fail"}
    whole = whole.replace(b"false", b"true")
    assert {read(whole[:n]).outcome for n in range(len(whole) + 1)} == {"success"}


@pytest.mark.parametrize(
    "body",
    [
        b'{"data":"' + b"x" * 5_000_000 + b'","ok":false}',
        b'{"ok":false,"data":"' + b"x" * 5_000_000,
        b'{"error":"' + b"x" * 100_000 + b'"}',
        b'{"responses":[' + b'{"status":200},' * 9000 + b'{"status":400},{"sta',
        b'{"ok":false,"n":' + b"9" * 5000 + b"}",
        b'{"ok":false,"error":"caf\xe9\n","score":NaN}',
    ],
    ids=lambda body: str(body[:30]),
)
def test_a_failure_is_seen_in_a_large_or_flawed_reply(body):
    assert read(body).outcome == "fail"


@pytest.mark.parametrize(
    "page",
    [
        b'\xef\xbb\xbf\n<!doctype html><title>Anmelden</title><input id=p type="password">',
        b'<!-- v2 --><html lang="en"><head><title>Sign In | Acme</title>',
        b"<html><body><p>Your session has expired.</p></body></html>",
        b'<HTML><FORM method=post action="/users/sign_in"></FORM></HTML>',
    ],
)
@pytest.mark.parametrize("status", [200, 203])
def test_a_sign_in_page_reads_like_a_401(page, status):
    reply = read(page, status)
    assert (reply.outcome, reply.blocked, reply.outcome_lost) == ("fail", "credentials", False)
    assert reply.cause == f"HTTP {status}: a sign-in page"


@pytest.mark.parametrize(
    "body",
    [
        {"Success": False, "Message": "bad"},
        {"success": "false", "message": "bad"},
        {"isSuccess": 0},
        {"status": "FAILED", "reason": "x"},
        {"result": "error", "message": "x"},
        {"statusCode": 400, "body": "bad"},
        {"errcode": 40001, "errmsg": "invalid"},
        {"errorMessage": "boom", "errorType": "KeyError"},
        {"Errors": [{"Message": "bad"}]},
        {"Fault": {"type": "ValidationFault"}, "time": "now"},
    ],
)
def test_a_bare_envelope_fails_a_write_in_any_spelling_but_not_a_lookup_or_an_echo(body):
    assert read(body).outcome == "fail"
    assert read(body, method="GET").outcome == "success"
    assert read(body, sent=body).outcome == "success"
    assert read(body | {"invoice": 7}).outcome == "success"


@pytest.mark.parametrize(
    "body",
    [{"errcode": 0, "errmsg": "ok"}, {"Success": True, "Errors": []}, {"status": 200, "data": 1}],
)
def test_a_bare_envelope_that_reports_no_error_succeeds(body):
    assert read(body).outcome == "success"


@pytest.mark.parametrize("error", [{"status": "RESOURCE_EXHAUSTED"}, {"code": "invalid_api_key"}])
def test_no_words_make_a_500_a_definite_refusal(error):
    assert read({"error": error}, status=500).outcome_lost


def test_a_firewall_s_page_is_no_success_even_as_a_202():
    page = b"<!DOCTYPE html><html><head></head><body>Are you a robot?</body></html>"
    assert read(page, status=202).outcome_lost
    assert read_reply(202, {"x-amzn-waf-action": "challenge"}, b"", 0).blocked == "credentials"


@pytest.mark.parametrize(
    "body",
    [
        {"status": "FAILED"},
        {"status": False, "message": "bad"},
        {"status": False, "detail": "bad"},
        {"status": "failed", "detail": "no such plan"},
        {"code": 400, "msg": "bad"},
        {"stat": "fail", "code": 1},
        {"id": None, "error": "bad"},
        {"error": "expired", "error_description": "Sign in again"},
        {"status": 0, "message": "Invalid API key"},
        {"status": 0, "errors": ["user is unknown"]},
        {"status": "1", "msg": "Contact not found."},
        {"code": 10003, "msg": "invalid param", "data": {}},
        {"id": 1, "result": None, "error": {"code": -5, "message": "No such address"}},
        {"Response": {"Error": {"Code": "Bad", "Message": "x"}, "RequestId": "r"}},
        {"result": {"success": False, "message": "x"}},
        {"d": {"Success": False}},
        {"meta": {"code": 400, "message": "x"}, "data": []},
        json.dumps({"ok": False}),
        "Error: no such list",
        b"ERROR",
        b"ERR: 105, bad number",
        b"Unauthorized.\n",
        b'<?xml version="1.0"?>\n<Error><Code>NoSuchList</Code></Error>',
        b"<s:Envelope><s:Header/><s:Body>\n<s:Fault><faultcode>s:Client</faultcode></s:Fault>",
    ],
    ids=str,
)
def test_other_ways_to_refuse_a_write(body):
    assert read(body).outcome == "fail"
    assert read(body, method="GET").outcome == read(body, 201).outcome == "success"


@pytest.mark.parametrize(
    "body",
    [
        {"status": False},
        {"status": 0},
        {"status": 0, "message": "Saved"},
        {"code": 0, "msg": "no error"},
        {"code": 0, "msg": "Completed without error"},
        {"code": 0, "msg": "10 sent and 0 failed"},
        {"code": 201, "message": "Invalid fields were ignored"},
        {"status": 1, "message": "Invalid fields were ignored", "data": {"n": 1}},
        {"id": 7, "name": "build", "error": {"message": "Out of memory"}},
        {"result": {"id": 7, "status": "failed"}},
        {"data": {"status": "failed"}},
        {"success": True, "result": {"status": "failed"}},
        {"code": 0, "msg": "ok", "result": {"status": "failed"}},
        {"code": 404},
        {"code": 200, "msg": "ok"},
        {"error": "none", "message": "Saved"},
        {"status": "ok", "error": "a field was ignored"},
        False,
        b"Error handling is the subject of this text.",
        b"<errors/>",
        b"<result><error>0</error></result>",
    ],
    ids=str,
)
def test_words_that_refuse_nothing(body):
    assert read(body).outcome == "success"


def read_typed(body, status=200, method="POST", kind="application/json; charset=utf-8", **more):
    return read_reply(status, {"Content-Type": kind}, body, 0, method=method, **more)


@pytest.mark.parametrize(
    "body",
    [
        b'{"id":7,"na',
        b'{"ok":tru',
        b'{"a":1}{"error":"boom"}',
        b"{'ok': False}",
        b'<b>Notice</b>: Undefined index<br />{"success":false}',
        b"Database connection failed",
        b"[" + b'{"id":1},' * 600_000,
    ],
    ids=lambda body: str(body[:30]),
)
def test_broken_json_proves_nothing(body):
    write, lookup = read_typed(body), read_typed(body, method="GET", kind="application/hal+json")
    assert (write.outcome, write.outcome_lost) == ("fail", True)
    assert (lookup.outcome, lookup.cause) == ("retry", "HTTP 200: broken JSON")
    assert read_typed(body, 201).outcome == "success"
    assert read_typed(body, truncated=True).outcome == "success"
    assert read_typed(body, rules=[Rule(status=200, outcome="success")]).outcome == "success"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"OK",
        b"User created",
        b'\xef\xbb\xbf{"id":1}',
        b'{"id":1}\n{"id":2}\n',
        b'{"name":"caf\xe9\n","score":NaN}',
        b")]}'\n[1]",
        b'Notice: Undefined index in a.php on line 3\n{"id":1}',
        '{"id":1}'.encode("utf-16"),
    ],
)
def test_a_flaw_that_leaves_the_reply_readable_is_let_pass(body):
    assert read_typed(body).outcome == "success"


@pytest.mark.parametrize(
    "body",
    [
        b'<script>window.location="/login"</script>',
        b"<script>top.location.replace('https://sso.example.com/x')</script>",
        b'<html><head><meta http-equiv="refresh" content="0;url=/sso"></head></html>',
        b'<div><h1>Log in</h1><input type="password"></div>',
    ],
)
def test_a_scrap_of_html_that_leads_to_signing_in_reads_like_a_401(body):
    assert read(body).blocked == "credentials"


def test_a_fragment_is_held_only_if_it_may_be_about_signing_in():
    assert read(b"<h1>Session expired</h1>").outcome_lost
    assert read(b'<script>location="/home"</script>').outcome_lost
    assert read(b"<p>Hello</p>").outcome == "success"


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        (b"<response><status>error</status><message>Bad</message></response>", "fail"),
        (b'<?xml version="1.0"?><r xmlns="urn:a"><Success>false</Success></r>', "fail"),
        (b'<result status="FAILED"><reason>No such list</reason></result>', "fail"),
        (b"<response><status>ok</status><error/></response>", "success"),
        (b"<response><errorCode>0</errorCode><error>false</error></response>", "success"),
        (b"<response><status>ok</status><errors>0</errors></response>", "success"),
        (b"<order><id>7</id><status>failed</status></order>", "success"),
        (b"<build><name>a</name><status>failed</status></build>", "success"),
        (b"<response><status>", "success"),
        (b"<r><error><code>0</code><message>OK</message></error></r>", "success"),
        (b"<r><error><code>7</code><message>No such list</message></error></r>", "fail"),
        (b"<r><errors><count>0</count></errors></r>", "success"),
    ],
)
def test_an_envelope_in_xml_is_read_as_one_in_json(body, outcome):
    assert read(body).outcome == outcome


@pytest.mark.parametrize(
    ("ending", "fails"),
    [
        (b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error"}}\n\n', True),
        (b'data: {"error":{"message":"Failed"}}\r\n\r\ndata: [DONE]\r\n\r\n', True),
        (b'data: {"text":"error","error":null}\n\ndata: [DONE]\n\n', False),
    ],
)
def test_a_stream_that_ends_in_an_error_is_tried_again(ending, fails):
    reply = read_typed(b'data: {"text":"Once"}\n\n' + ending, kind="text/event-stream")
    assert (reply.outcome, reply.outcome_lost) == ("retry" if fails else "success", fails)


def paypal(ack, code=10004):
    return f"TIMESTAMP=2027%2d01%2d04&ACK={ack}&BUILD=1&L_ERRORCODE0={code}&AMT=1%2e00".encode()


def ebay_json(ack):
    errors = [{"error": [{"errorId": ["11002"], "message": ["Bad"]}]}]
    return {"findItemsResponse": [{"ack": [ack], "errorMessage": errors, "version": ["1.13.0"]}]}


def opayo(status):
    return f"VPSProtocol=3.00\r\nStatus={status}\r\nStatusDetail=1 : A & B\r\n3DS=NO\r\n".encode()


def ebay(ack, code=37, message="Bad"):
    return (
        f'<?xml version="1.0"?><AddItemResponse xmlns="urn:ebay:apis:eBLBaseComponents">'
        f"<Ack>{ack}</Ack><Errors><LongMessage>{message}</LongMessage><ErrorCode>{code}</ErrorCode>"
        "</Errors><Version>1</Version></AddItemResponse>"
    ).encode()


def in_soap(body):
    return b'<s:Envelope xmlns:s="urn:s"><s:Header/><s:Body>%b</s:Body></s:Envelope>' % body


@pytest.mark.parametrize("method", ["POST", "GET"])
@pytest.mark.parametrize(
    ("body", "code"),
    [
        (paypal("Failure"), "10004"),
        (paypal("FailureWithWarning"), "10004"),
        (b"responseEnvelope.ack=Failure&error(0).errorId=580028", "580028"),
        ({"responseEnvelope": {"ack": "Failure"}, "error": [{"errorId": "580028"}]}, "580028"),
        (ebay("Failure"), "37"),
        (ebay("Failure", message="x" * 100_000), "37"),
        (ebay("Failure", 503), "503"),
        (in_soap(ebay("Failure").partition(b"?>")[2]), "37"),
        ({"Ack": "Failure", "Errors": [{"ErrorCode": "37"}], "Build": "1"}, "37"),
        (ebay_json("Failure"), "11002"),
    ],
    ids=lambda value: str(value)[-60:],
)
def test_an_acknowledgement_of_failure_counts_beside_any_fields(body, code, method):
    reply = read(body, method=method)
    assert (reply.outcome, reply.cause) == ("fail", f"HTTP 200: {code}")


@pytest.mark.parametrize(
    "body",
    [
        b"ACK=Failure",
        b"<CompleteSaleResponse><Ack>Failure</Ack></CompleteSaleResponse>",
        {"transactionResponse": {}, "messages": {"resultCode": "Error", "message": []}},
        b"<r><refId>1</refId><messages><resultCode>Error</resultCode></messages></r>",
        b"RESULT=12&PNREF=A1&RESPMSG=Declined: 15005-Not processed.&AVSZIP=N",
        b"RESULT=-1&RESPMSG=Failed to connect to host",
        b"RESULT=1260&RESPMSG=Other",
        b"response=2&responsetext=DECLINE&authcode=&transactionid=27&response_code=200",
        b"response=3&responsetext=Invalid+Transaction+ID",
        *map(opayo, ("INVALID", "MALFORMED", "NOTAUTHED", "REJECTED", "ERROR")),
        b"status=error\nmessage=No such list\n",
        b"status=error&message=No+such+list",
        b"error=bad_code&error_description=Expired",
        b"error=bad_code&error_description=Expired&error_uri=https%3A%2F%2Fa",
        {"error": "bad_code", "error_description": "Expired", "error_uri": "https://a"},
        {"transactionResponse": {"responseCode": "2"}, "messages": {"resultCode": "Ok"}},
        b"<r><messages><resultCode>Ok</resultCode></messages>"
        b"<transactionResponse><responseCode>2</responseCode></transactionResponse></r>",
        [{"errorCode": "MALFORMED_ID", "message": "Bad id", "fields": ["Id"]}],
        [{"errorCode": "A", "message": "x"}] * 5000,
        [{"ErrorCode": 0, "Message": "OK", "To": "a"}, {"ErrorCode": 406, "Message": "Inactive"}],
        ebay("PartialFailure"),
        paypal("PartialSuccess"),
    ],
    ids=lambda body: str(body)[:70],
)
def test_what_refuses_a_write_may_be_the_data_of_a_lookup(body):
    assert read(body).outcome == "fail"
    assert read(body, method="GET").outcome == "success"


@pytest.mark.parametrize(
    ("body", "outcome", "cause"),
    [
        (ebay("Failure", 518), "throttled", "518"),
        (ebay("PartialFailure", 518), "fail", "partial failure"),
        (b"error=rate_limited", "throttled", "rate_limited"),
        ([{"errorCode": "SlowDown", "message": "x"}], "throttled", "SlowDown"),
        ([{"errorCode": "MALFORMED_ID", "message": "x"}], "fail", "MALFORMED_ID"),
        ([{"errorCode": "SlowDown", "message": "x"}, {"id": 1}], "fail", "partial failure"),
    ],
    ids=lambda value: str(value)[-60:],
)
def test_a_refusals_code_counts_unless_some_of_the_work_was_done(body, outcome, cause):
    reply = read(body)
    assert (reply.outcome, reply.cause) == (outcome, f"HTTP 200: {cause}")


@pytest.mark.parametrize(
    "body",
    [
        paypal("Success"),
        paypal("SuccessWithWarning"),
        ebay("Warning"),
        ebay_json("Warning"),
        {"logResponse": [{"ack": ["Failure"]}, {"ack": ["Success"]}]},
        b"RESULT=0&PNREF=A1&RESPMSG=Approved&ORIGRESULT=12",
        b"RESULT=126&PNREF=A1&RESPMSG=Under review by Fraud Service&AUTHCODE=505PNI",
        b"RESULT=12&COUNT=3",
        b"response=1&responsetext=SUCCESS&authcode=123456&response_code=100",
        b"response=2&question=7",
        *map(opayo, ("OK", "OK REPEATED", "3DAUTH", "REGISTERED")),
        b"Status=INVALID\nAddress=a@example.com",
        b"status=ok\nerror=0\n",
        b"ACK=Success&NOTE=ACK%3dFailure&L_ACK0=Failure",
        b"<r><Ack>Success</Ack><Log><Ack>Failure</Ack></Log></r>",
        in_soap(b"<GetJobResponse><status>failed</status></GetJobResponse>"),
        {"id": 7, "ack": "failure", "errors": 2},
        {"ack": False},
        {"messages": [{"resultCode": "Error"}]},
        {"transactionResponse": {"responseCode": "1"}, "messages": {"resultCode": "Ok"}},
        b"status=ok&error=0",
        b"status=queued&error=0000",
        b"status=ok&error_code=none",
        b"ErrorCode=00&status=approved",
        b"errors=0",
        b"<r><errorCode>000</errorCode><message>Sent</message></r>",
        {"ErrorCode": "000", "ErrorMessage": "Success", "Data": [1]},
        {"errorCode": "200", "message": "OK"},
        {"error": {"code": "0000", "message": "Success"}},
        [{"errorCode": "00", "message": "Approved"}],
        b"id=7&status=failed",
        b"ACK=Failure is what it sends.\nSee the manual.",
        [],
        [{"errorCode": 0, "message": "OK"}],
        [{"errorCode": "NO_ERROR", "message": "Saved"}],
        [{"id": 1, "errorCode": "E_DISK", "message": "Full"}],
        [{"errorCode": "E_DISK", "message": "Full", "timestamp": 5}],
    ],
    ids=lambda body: str(body)[:110],
)
def test_warnings_and_records_of_errors_are_successes(body):
    assert read(body).outcome == "success"


@pytest.mark.parametrize(
    "body", [{"ack": "failure", "n": 1}, b"ack=failure&n=1", [{"errorCode": "A", "message": "x"}]]
)
def test_an_echo_is_no_acknowledgement_and_no_list_of_errors(body):
    assert read(body).outcome == "fail"
    assert read(body, sent=body).outcome == "success"


def test_json_that_is_cut_anywhere_keeps_the_failure_before_the_cut():
    start = b'{"ok":false,"error":"no_channel",'
    rest = (
        rb'"a":[{"b":"],{\"\\","c":[1.5,true,{}]},"\u00e9",[[[[[[[[[[[[null]]]]]]]]]]]]],"d":"}"}'
    )
    for length in range(len(rest)):
        assert read_typed(start + rest[:length], truncated=True).cause == "HTTP 200: no_channel"
