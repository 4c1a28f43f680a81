import pytest

from paceline.engine.linger import LONGEST_S, Linger


@pytest.mark.parametrize(
    ("claim_s", "call_s", "since_claim_s", "wait_s"),
    [
        (0.002, 0.1, 0.05, 0.002),  # A few slow calls: a free slot is filled almost at once.
        (0.002, 0.001, 0.001, 0.007),  # Quick calls: claims keep to a fifth of the time.
        (0.04, 0.001, 0.001, LONGEST_S),  # A distant store.
        (0.002, 30, 5, LONGEST_S),
    ],
)
def test_a_claim_waits_only_where_that_costs_little(claim_s, call_s, since_claim_s, wait_s):
    linger = Linger()
    for _ in range(100):
        linger.note_call(call_s)
    linger.note_claim(100 - claim_s, 100)
    now = 100 + since_claim_s
    assert linger.until(now) - now == pytest.approx(wait_s, rel=0.01)
