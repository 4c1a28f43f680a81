"""Which jobs go into which call, and what the call costs."""

import pytest

from paceline.base.errors import ConfigError, InputError
from paceline.jobs.records import JobFilter
from paceline.operations import runs
from paceline.store.jobs import control
from tests.support.batches import PLAIN, created, each_item, items_of, response_of


def test_a_backlog_goes_in_full_batches_and_each_job_gets_its_own_result(any_engine):
    engine = any_engine
    engine.submit(25)
    engine.run()
    assert engine.batches == [list(range(10)), list(range(10, 20)), list(range(20, 25))]
    jobs = engine.jobs
    assert [(j.state, j.status, j.attempts) for j in jobs] == [("succeeded", 201, 1)] * 25
    assert [response_of(job) for job in jobs] == [{"made": n} for n in range(25)]
    keys = [call.key for call in engine.api.calls]
    assert len(set(keys)) == 3
    assert [(j.batch, j.batch_size) for j in jobs[::10]] == [*zip(keys, (10, 10, 5), strict=True)]


def test_a_batch_spends_one_permit_and_is_filled_when_that_arrives(engine):
    engine.configure(settings='limits = ["1/minute"]')
    engine.submit(1)
    engine.turn()
    for n in range(1, 8):
        engine.store.now += 5
        engine.submit(1, start=n)
        engine.turn()
    engine.run()
    assert engine.batches == [[0], list(range(1, 8))]
    assert 60 <= engine.sent_at[1] - engine.sent_at[0] < 62


def test_urgent_jobs_get_the_first_batch(engine):
    engine.submit(10)
    engine.submit(3, start=10, priority=5)
    engine.run()
    assert engine.batches == [[*range(7), 10, 11, 12], [7, 8, 9]]


def test_a_quota_of_items_is_used_up_and_never_exceeded(engine):
    engine.configure(f'{PLAIN}, quota_per = "item"', 'limits = ["15/minute"]')
    engine.submit(45)
    engine.run()
    sent = [at for at, batch in zip(engine.sent_at, engine.batches, strict=True) for _ in batch]
    assert len(sent) == 45
    assert all(later - at >= 60 for at, later in zip(sent, sent[15:], strict=False))
    assert sent[-1] - sent[0] < 125


def test_the_body_stays_within_max_bytes_and_a_larger_job_goes_alone(engine):
    settings = 'body = { n = "{n}", text = "{text}{text}" }'
    engine.configure(f"{PLAIN}, max_bytes = 1000", settings)
    engine.submit([{"n": n, "text": "x" * (900 if n == 5 else 100)} for n in range(12)])
    engine.run()
    assert engine.batches == [[0, 1, 2, 3], [4], [5], [6, 7, 8, 9], [10, 11]]
    assert [len(call.body) <= 1000 for call in engine.api.calls] == [True, True, False, True, True]


@pytest.mark.parametrize(
    ("batch", "limit"), [(", max_tokens = 100", ""), ("", 'limits = ["100 tokens/minute"]')]
)
def test_a_batch_stays_within_the_tokens_of_a_call_and_of_a_limit(engine, batch, limit):
    engine.configure(PLAIN + batch, limit)
    engine.submit(7, cost=30)
    engine.run()
    assert engine.batches == [[0, 1, 2], [3, 4, 5], [6]]


def test_only_the_job_that_can_never_fit_a_limit_dies_of_it(engine):
    engine.configure(settings='limits = ["100 tokens/minute"]\ncost = "cost"')
    engine.submit([{"n": n, "cost": 500 if n == 1 else 10} for n in range(4)])
    engine.run()
    assert (engine.ids("dead"), engine.ids("succeeded")) == ([1], [0, 2, 3])


@pytest.mark.parametrize(
    ("batch", "settings"),
    [
        ("", 'order_by = "who"'),
        (', record = "who"', ""),
        ("", 'body = { n = "{n}", id = "{who}" }'),
        ("", 'body = { n = "{n}", method = "PUT", path = "/people/{who}" }'),
    ],
)
def test_no_record_or_order_key_is_twice_in_a_batch(engine, batch, settings):
    engine.configure(PLAIN + batch, settings)
    engine.submit([{"n": n, "who": who} for n, who in enumerate("abacab")])
    engine.run()
    assert engine.batches == [[0, 1, 3], [2, 5], [4]]


def test_each_key_has_batches_of_its_own(engine):
    engine.load(
        f'[targets.bulk]\nurl = "https://example.com/{{key}}"\nkey = "shop"\nbatch = {{ {PLAIN} }}'
    )
    engine.submit([{"n": n, "shop": "ab"[n % 2]} for n in range(4)])
    engine.run("bulk/a", "bulk/b")
    assert [call.path for call in engine.api.calls] == ["/a", "/b"]
    assert engine.batches == [[0, 2], [1, 3]]


def test_a_target_without_batches_shares_the_quota(engine):
    engine.configure(settings='[targets.one]\nurl = "https://example.com/one"\nquota = "bulk"')
    engine.api.respond = lambda c: (200, {}) if c.path == "/one" else each_item(created)(c)
    engine.submit(3)
    engine.submit(2, "one", start=3)
    engine.submit(3, start=5)
    engine.run()
    assert [call.path for call in engine.api.calls] == ["/", "/one", "/one"]
    assert [job.batch_size for job in engine.jobs] == [6, 6, 6, None, None, 6, 6, 6]


def test_cancelled_and_overdue_jobs_are_left_out(engine):
    engine.submit(3)
    engine.submit(1, start=3, deadline_at=engine.store.now + 1)
    control.cancel(engine.store.db, JobFilter(ids=("1",)))
    engine.store.now += 2
    engine.run()
    assert engine.batches == [[0, 2]]


def test_steps_are_batched_too_and_each_job_takes_its_own_next_step(any_engine):
    engine = any_engine
    engine.configure(
        settings=f"""
        then = "tag"
        rules = [{{ field = "made", equals = 2, then = false }}]
        [targets.tag]
        url = "https://example.com/tag"
        body = {{ n = "{{input.n}}", made = "{{response.made}}" }}
        batch = {{ {PLAIN} }}
        """
    )
    engine.submit(4)
    engine.run("bulk", "tag")
    assert engine.states == {"succeeded": 4}
    [_, second] = engine.api.calls
    assert items_of(second) == [{"n": n, "made": n} for n in (0, 1, 3)]


def test_the_time_left_counts_calls(engine):
    engine.configure(settings='limits = ["1/minute"]')
    assert runs.estimate(engine.store.backend, "bulk", 100) == pytest.approx(540, abs=5)
    engine.submit(100)
    engine.turn()
    assert engine.lane.remaining_s == pytest.approx(540, abs=5)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("batch = { items = 'a' }", "batch.size: expected a number from 1 to 5000, found nothing"),
        ("batch = { size = 5, result = 'a' }", "batch.result: unknown key; did you mean results"),
        ("batch = { size = 5, items = 'a..b' }", "batch.items: expected a path"),
        ("batch = { size = 5, failures = 'e' }", "batch.failures: it needs `match`"),
        ("batch = { size = 5, match = 'id' }", "batch.results: expected the path"),
        ("batch = { size = 5, envelope = { a = 1 } }", "batch.envelope: it needs `items`"),
        ("batch = { size = 5, items = 'a.b', envelope = { a = 1 } }", "in the way of a.b"),
        ("batch = { size = 5, items = 'a', envelope = { b = '{n}' } }", "cannot hold {n}"),
        ("batch = { size = 5, action_line = { a = 1 } }", 'it needs format = "ndjson"'),
        ("batch = { size = 5 }\nquery = { a = '{n}' }", "query: the jobs of a batch share it"),
        ("batch = { size = 5 }\nmethod = 'GET'", "batch: it needs a request with a JSON body"),
        ("batch = 5", "batch: Expected `object"),
    ],
)
def test_bad_settings_name_their_key(engine, settings, problem):
    with pytest.raises(ConfigError) as caught:
        engine.load(f'[targets.bulk]\nurl = "https://example.com"\n{settings}')
    assert problem in str(caught.value)


def test_a_job_that_could_not_be_paired_is_refused_at_submission(engine):
    engine.configure(f'{PLAIN}, match = "id"')
    with pytest.raises(InputError, match="its item has no 'id'"):
        engine.submit(1)


@pytest.mark.parametrize(
    ("template", "sent"),
    [
        ("/users/{to}?via={to}", "/users/..%2Fa%23b%3Fc%20d?via=..%2Fa%23b%3Fc%20d"),
        ("users/{to}/@{{ref.id}}", "users/..%2Fa%23b%3Fc%20d/@{ref.id}"),
        ("{to}", "../a#b?c d"),
        ("https://example.com/{to}", "https://example.com/../a#b?c d"),
    ],
)
def test_values_are_encoded_in_the_address_of_an_item_that_is_a_request(engine, template, sent):
    body = f'body = {{ n = "{{n}}", method = "PUT", url = "{template}", body = "/{{to}}" }}'
    engine.store.configure(
        more=f'[targets.bulk]\nurl = "{engine.api.url}"\nbatch = {{ {PLAIN} }}\n{body}'
    )
    engine.submit([{"n": 0, "to": "../a#b?c d"}])
    engine.run()
    [item] = engine.api.calls[0].json["items"]
    assert (item["url"], item["body"]) == (sent, "/../a#b?c d")


@pytest.mark.parametrize("name", ["", ".."])
def test_a_value_that_would_address_the_whole_collection_is_refused(engine, name):
    engine.configure(settings='body = { method = "DELETE", path = "/users/{name}" }')
    with pytest.raises(InputError, match="'name' is part of the URL"):
        engine.submit([{"name": name}])
