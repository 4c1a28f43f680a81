"""A trace runs from `submit`, through the wait, to the API."""

import json
import sys
from textwrap import dedent

import pytest
import requests
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import paceline
from benchmarks.harness import free_port, is_listening
from paceline.base import tracing
from paceline.broker import messages, topology
from paceline.broker.messages import Envelope, Message
from paceline.testing import Sandbox
from tests.support.project import TOKEN
from tests.support.waiting import wait_until

PARENT = f"00-{'a1' * 16}-{'b2' * 8}-01"
CRM = '[targets.crm]\nurl = "https://crm.example/"\n'


@pytest.fixture
def spans(monkeypatch):
    """Sets a provider for this test alone, which OpenTelemetry's own function cannot do."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    tracing._tracer.cache_clear()
    return exporter.get_finished_spans


@pytest.fixture
def sandbox(tmp_path):
    with Sandbox(tmp_path) as opened:
        opened.configure(CRM)
        yield opened


def request_span():
    return trace.get_tracer("shop").start_as_current_span("request")


def header_of(span):
    context = span.get_span_context()
    return f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"


def test_each_wait_and_call_is_a_child_of_the_submit(spans, sandbox):
    sandbox.reply("crm", 503, 200)
    with request_span():
        job = sandbox.client.submit("crm", {"card": "4242"}, key="acme", delay=60)
    sandbox.run_all()
    submit, request, *rest = spans()
    assert (submit.name, submit.parent) == ("submit crm", request.context)
    assert [span.name for span in rest] == ["wait crm", "call crm"] * 2
    assert {span.parent.span_id for span in rest} == {submit.context.span_id}
    assert {span.attributes["messaging.message.id"] for span in (submit, *rest)} == {job.id}
    first, second = sandbox.requests
    waited = [(span.end_time - span.start_time) / 1e9 for span in rest[::2]]
    assert waited == pytest.approx([60, second.at - first.at], abs=0.01)
    calls = rest[1::2]
    assert [call.headers["traceparent"] for call in (first, second)] == list(map(header_of, calls))
    assert [span.attributes.get("error.type") for span in calls] == ["503", None]
    assert first.json == {"card": "4242"}


def test_the_same_job_from_another_trace_is_one_job(spans, sandbox):
    for _ in range(2):
        sandbox.client.submit("crm", 1, id="once")
    sandbox.run_all()
    first, second, _, call = spans()
    assert call.context.trace_id == first.context.trace_id != second.context.trace_id
    assert len(sandbox.requests) == 1


def test_tasks_their_jobs_and_callbacks_stay_in_the_trace(spans, sandbox):
    @paceline.task(on_failure="crm")
    async def traced_task(payload):
        with trace.get_tracer("shop").start_as_current_span("inside"):
            await paceline.AsyncClient().submit("crm", 1)
        raise paceline.PermanentFailure(payload)

    traced_task.submit("confidential")
    sandbox.run_all()
    named = {span.name: span for span in spans()}
    assert named["inside"].parent.span_id == named["call traced_task"].context.span_id
    assert len({span.context.trace_id for span in spans()}) == 1
    assert [span.name for span in spans()].count("call crm") == 2
    assert not named["call traced_task"].status.is_ok
    assert "confidential" not in "".join(span.to_json() for span in spans())


def test_a_fetchs_pages_and_children_stay_in_the_trace(spans, sandbox):
    listing = CRM.replace("crm]", "list]") + 'method = "GET"\npages = { each = "crm" }'
    sandbox.configure(CRM + listing)
    sandbox.reply("list", {"data": [{"id": 1}], "next": "/?after=x"}, {"data": [{"id": 2}]})
    sandbox.client.submit("list", {})
    sandbox.run_all()
    calls = sorted(span.name for span in spans() if span.name.startswith("call"))
    assert calls == ["call crm"] * 2 + ["call list"] * 2
    assert len({span.context.trace_id for span in spans()}) == 1


def test_a_refused_submit_does_not_quote_the_payload(spans, sandbox):
    sandbox.configure(CRM + 'body = { n = "{n:int}" }')
    with pytest.raises(paceline.InputError):
        sandbox.client.submit("crm", {"n": "confidential"})
    [span] = spans()
    assert span.attributes["error.type"] and "confidential" not in span.to_json()


def test_a_batch_links_the_traces_of_its_jobs(spans, sandbox):
    sandbox.configure(CRM + 'batch = { size = 10, items = ".", results = "." }')
    sandbox.reply("crm", lambda request: request.json)
    for number in range(3):
        sandbox.client.submit("crm", {"n": number})
    sandbox.run_all()
    submits = {span.context.span_id for span in spans() if span.name == "submit crm"}
    calls = [span for span in spans() if span.name == "call crm"]
    assert len(calls) < 3
    reached = [each for call in calls for each in (call.parent, *(x.context for x in call.links))]
    assert sorted(each.span_id for each in reached) == sorted(submits)


def test_a_trace_that_is_not_sampled_stays_so(spans, sandbox):
    with tracing.carrying(PARENT[:-2] + "00"):
        sandbox.client.submit("crm", 1)
    sandbox.run_all()
    assert spans() == ()
    assert sandbox.requests[0].headers["traceparent"].split("-")[1::2] == ["a1" * 16, "00"]


def test_without_a_trace_no_header_is_sent_and_a_targets_own_is_kept(sandbox):
    sandbox.client.submit("crm", 1).result()
    sandbox.configure(CRM + 'headers = { Traceparent = "mine" }')
    with tracing.carrying(f"{PARENT} a=b"):
        sandbox.client.submit("crm", 2).result()
    sent = [[call.headers.get(name) for name in tracing.HEADERS] for call in sandbox.requests]
    assert sent == [[None, None], ["mine", None]]


@pytest.mark.parametrize(
    ("parent", "state", "kept"),
    [
        (PARENT, "a=b, c=d", f"{PARENT} a=b, c=d"),
        (PARENT, "a=b\r\nX: y", PARENT),
        (PARENT, "a=" + "b" * 600, PARENT),
        (PARENT + "\n", "", ""),
        (PARENT.replace("a1", "00"), "a=b", ""),
        ("", "a=b", ""),
    ],
)
def test_a_bare_message_keeps_only_a_sound_context(store, parent, state, kept):
    store.configure(more=CRM)
    given = {"target": "crm", "traceparent": parent, "tracestate": state}
    [job] = messages.read(Message(b"1", given, "7").stamped(), store.config).jobs
    assert job.trace == kept
    [message] = Envelope(jobs=[job.submission], trace=kept).messages()
    assert messages.read(message, store.config).jobs[0].trace == kept


def test_a_service_with_no_provider_passes_the_context_on(spans, any_project, api):
    project, port = any_project, free_port()
    show = [sys.executable, "-c", "import os; print(os.environ['TRACEPARENT'])"]
    project.configure(f'targets.crm.url = "{api.url}"\ntargets.show.command = {json.dumps(show)}')
    project.env["PACELINE_TOKEN"] = TOKEN
    project.start("serve", "--port", port)
    wait_until(lambda: is_listening(port))
    url = f"http://127.0.0.1:{port}"
    client = project.client(url=url, token=TOKEN)
    client.submit("crm", 1).result(60)
    assert api.calls[0].headers["traceparent"] == header_of(spans()[0])
    assert client.submit("show", 1).result(60)["stdout"].strip() == header_of(spans()[1])

    headers = {"Authorization": f"Bearer {TOKEN}", "traceparent": PARENT, "tracestate": "a=b"}
    requests.post(f"{url}/api/job", json={"target": "crm", "payload": 2}, headers=headers)
    wait_until(lambda: len(api.calls) == 2)
    assert [api.calls[1].headers[name] for name in tracing.HEADERS] == [PARENT, "a=b"]


def test_a_trace_crosses_pubsub_to_a_worker_that_records(project):
    project.configure('[targets.work]\ngroup = "g"')
    source = """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider

        import paceline

        trace.set_tracer_provider(TracerProvider())

        @paceline.task(group="g")
        def work(payload):
            span = trace.get_current_span()
            return [span.name, f"{span.parent.trace_id:032x}", f"{span.parent.span_id:016x}"]
    """
    project.write("work.py", dedent(source))
    project.up()
    project.start("worker", "--group", "g", "work")
    project.broker().publish(topology.JOBS, Message(b"1", {"id": "bare", "traceparent": PARENT}))
    assert project.client().job("bare").result(90) == ["call work", *PARENT.split("-")[1:3]]
