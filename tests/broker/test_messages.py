import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from paceline.broker.messages import Envelope, Message, read
from paceline.config.file import parse_config
from paceline.jobs.payloads import MAX_PAYLOAD_BYTES
from paceline.jobs.submission import Submission

CONFIG = parse_config({"targets": {"api": {"url": "http://127.0.0.1/"}}})


def test_a_bare_message_keeps_its_first_id_when_republished():
    republished = Message(b"{}", {}, "first").stamped()
    [job] = read(Message(republished.data, republished.attributes, "second"), CONFIG).jobs
    assert (job.submission.id, job.submission.target, job.refusal) == ("first", "api", None)


def test_a_message_full_of_attributes_can_still_be_stamped():
    crowded = Message(b"{}", {"key": "k", **{f"trace-{n}": "" for n in range(99)}}, "first")
    assert crowded.stamped().attributes == {"key": "k", "paceline-first-id": "first"}


@pytest.mark.parametrize(
    ("data", "attributes", "words"),
    [
        (b"not json", {}, "not valid JSON"),
        (b"", {}, "has no data"),
        (b'"caf\xe9"', {}, "not UTF-8 text, from byte 4"),
        (b'"\\ud83d"', {}, "half of a character"),
        (b"\x1f\x8b\x08", {}, "compressed with gzip"),
        (b"\0\0a\0", {}, "not valid JSON"),
        (b"{", {"target": "api", "cost": "2"}, "the message had target='api', cost='2'"),
        (b"[" * 200 + b"]" * 200, {}, "nested more than 100"),
        (b"[" * 100_000, {}, "nested more than 100"),
        (b'"' + b"x" * MAX_PAYLOAD_BYTES + b'"', {}, "the most is 5,000,000"),
        (b"{}", {"priority": "high"}, "priority needs to be a whole number"),
        (b"{}", {"cost": "nan"}, "cost needs to be a number above 0"),
        (b"{}", {"id": "a\0b"}, "hidden character"),
        (b"{}", {"id": "a" * 501}, "the id has 501 characters"),
        (b"{}", {"order_key": "a\nb"}, "the order key 'a\\nb' holds"),
        (b"{}", {"cost": "0", "target": "new"}, "cost needs to be a number above 0"),
        (b"{}", {"priority": "2000000"}, "priority needs to be within"),
        (b"{}", {"deadline": "2300-01-01T00:00Z"}, "between 1970 and 2200"),
        (b"1" * 5000, {}, "a whole number of over 4,300 characters"),
        (b"1e" + b"9" * 30, {}, "a number whose exponent is too large"),
        (b"[]", {"paceline": "1"}, "Expected `object`"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_cannot_be_read_is_a_dead_letter_that_keeps_the_data(data, attributes, words):
    [job] = read(Message(data, attributes, "1"), CONFIG).jobs
    assert (job.refusal[0], job.submission.target) == ("unreadable message", "")
    assert words in job.refusal[1]
    assert bytes(job.submission.payload) == data


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_byte_order_mark_or_a_wide_encoding_is_read(encoding):
    text = '{"name": "Zoë", "price": 1.10}'
    [job] = read(Message(text.encode(encoding), {}, "1"), CONFIG).jobs
    assert (job.refusal, bytes(job.submission.payload)) == (None, text.encode())


@pytest.mark.parametrize("attributes", [{"target": "new"}, {"paceline": "2"}])
def test_what_a_newer_deployment_could_read_waits_before_it_dies(attributes):
    message = Message(b"{}", attributes, "1")
    assert read(message, CONFIG).needs and not read(message, CONFIG).jobs
    assert read(message, CONFIG, patient=False).jobs[0].refusal


def test_a_large_envelope_is_split():
    jobs = [Submission("api", Raw(b'"' + b"x" * 4_000_000 + b'"'), str(n)) for n in range(3)]
    parts = list(Envelope(jobs=jobs).messages())
    assert max(len(part.data) for part in parts) < 10_000_000
    assert [job.submission.id for part in parts for job in read(part, CONFIG).jobs] == list("012")


names = st.sampled_from(["id", "target", "key", "cost", "priority", "run_at", "deadline"])


@given(st.binary() | st.just(b"{}"), st.dictionaries(names, st.text()))
def test_no_bare_message_is_dropped(data, attributes):
    contents = read(Message(data, attributes, "1"), CONFIG)
    assert len(contents.jobs) + bool(contents.needs) == 1
