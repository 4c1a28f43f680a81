"""A GET whose payload is its query must not lose a filter to a blank cell."""


def test_a_blank_cell_in_a_query_is_refused_unless_blanks_are_chosen(project, api):
    (project.folder / "in.csv").write_text("name,email\nAnn,a@example.com\nBob,\n")
    send = ("send", "in.csv", "--to", api.url, "--method", "GET")
    refused = project.run(*send, expect=2)
    assert "line 3: the field 'email' is part of the URL's query" in refused.stderr
    assert not api.calls
    project.run(*send, "--blanks", "omit")
    assert len(api.calls) == 2
