from paceline.base.chunking import chunks, spans


def test_chunks_keep_every_item_in_order():
    assert list(chunks(range(5), 2)) == [[0, 1], [2, 3], [4]]
    assert list(chunks([], 2)) == []


def test_spans_end_at_either_limit_and_a_large_item_goes_alone():
    found = spans([1, 1, 1, 1, 50, 6, 4, 1], most=3, most_bytes=10)
    assert [list(span) for span in found] == [[0, 1, 2], [3], [4], [5, 6], [7]]
    assert list(spans([], 3, 10)) == []
