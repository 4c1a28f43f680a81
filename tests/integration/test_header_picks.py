"""`--pick NAME=header:X`, and what of a reply's headers reaches the store."""

import psycopg
import pytest
from psycopg import sql

from tests.support.project import TOKEN

COOKIE, ISSUED, OWN = "cookie-0123456789abcdef", "issued-0123456789", "own-0123456789"
HEADERS = {
    "Location": f"/leads/7?k={OWN}",
    "Set-Cookie": f"sid={COOKIE}",
    "X-Echo": COOKIE,
    "X-Auth-Token": ISSUED,
}


def everything_stored(project):
    yield from (path.read_bytes() for path in project.folder.rglob("*") if path.is_file())
    if url := project.env.get("PACELINE_DATABASE_URL"):
        with psycopg.connect(url) as db:
            tables = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
            for (table,) in tables.fetchall():
                for row in db.execute(sql.SQL("TABLE {}").format(sql.Identifier(table))):
                    yield repr(row).encode()


@pytest.mark.parametrize(
    ("settings", "remote"),
    [("", True), ('method = "GET"', False), ('batch = { size = 5, items = "items" }', False)],
    ids=["over Pub/Sub", "equal lookups", "batch"],
)
def test_a_header_is_picked_and_no_secret_is_stored(project, api, settings, remote):
    api.respond = lambda call: (201, {"id": 7}, HEADERS)
    project.env["CRM_KEY"] = OWN
    project.configure(
        f'[targets.crm]\nurl = "{api.url}"\nheaders = {{ X-Key = "${{CRM_KEY}}" }}\n{settings}\n'
    )
    if remote:
        project.up()
        project.env |= {"PACELINE_URL": project.url, "PACELINE_TOKEN": TOKEN}
    file, pick = project.write("in.csv", "name\nAnn\nAnn\n"), ("--pick", "url=header:Location")
    project.run("send", file, "--to", "crm", "--results", "out.jsonl", *pick)
    assert [row["url"] for row in project.read_jsonl("out.jsonl")] == ["/leads/7?k=[secret]"] * 2
    later = project.run("results", "--pick", "echo=header:x-echo").stdout
    assert later.count('"echo":"[secret]"') == 2
    stored = b"".join(everything_stored(project))
    assert b'"location":' in stored
    assert not [secret for secret in (COOKIE, ISSUED, OWN) if secret.encode() in stored]
