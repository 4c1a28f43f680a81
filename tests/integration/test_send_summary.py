"""The last lines of `send` are about this `send`, and stay short."""


def test_a_second_send_does_not_count_the_throttles_of_the_first(project, api):
    replies = iter([200, 429])
    api.respond = lambda call: (next(replies, 200), {})
    command = "send", project.write_jsonl("in.jsonl", [{"n": n} for n in range(5)]), "--to", api.url
    assert "5 succeeded; 1 call throttled" in project.run(*command).stdout
    assert "0 sent, 5 unchanged; 0 calls throttled" in project.run(*command).stdout


def test_only_the_first_jobs_of_many_are_named(project, api):
    api.respond = lambda call: (302, {}) if call.json["n"] % 2 else (200, {})
    file = project.write_jsonl("in.jsonl", [{"n": n} for n in range(50)])
    said = project.run("send", file, "--to", api.url, "--id", "n", "--keep-going", expect=1).stdout
    [line] = (line for line in said.splitlines() if line.startswith("25 jobs may have run"))
    assert line.endswith(" 37, 39, and 5 more that `paceline results` lists")


def test_an_error_page_is_quoted_by_its_words(project, api):
    api.respond = lambda call: (404, b"<html><title>404 Not Found</title><hr>nginx</html>")
    file = project.write_jsonl("in.jsonl", [{"n": 1}])
    assert ": 404 Not Found nginx\n" in project.run("send", file, "--to", api.url, expect=1).stdout
