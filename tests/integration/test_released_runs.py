"""Rows that version 1 delivered are not sent again, however they are identified or read today.

`store/released/v1/sent-files.sql` holds the rows of the store that version 1 left after the sends
in SENT, to an API that refused the name "bad".
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

RELEASED = Path(__file__).parents[1] / "store/released/v1"
CONFIG = """
targets.put = { url = "${API}/users/{id}", method = "PUT" }
targets.named = { url = "${API}/users", body = { name = "{name}" } }
targets.lookup = { url = "${API}/users/{id}", method = "GET" }
targets.prices.url = "${API}/prices"
targets.skus.url = "${API}/skus"
targets.fixed.url = "${API}/fixed"
"""
SENT = [
    "users.csv --to put",
    "users.csv --to named --id id",
    "users.csv --to lookup --first 1",
    "prices.xlsx --to prices",
    "prices.xlsx --to skus --id sku",
    "bad.csv --to fixed --id id",
    "users.csv --to fixed --id id",
]
PRICES = [0.004, 0, 0.001, 1.5]


def write_prices(project, prices, skus=True):
    book = openpyxl.Workbook()
    book.active.append(["price", "sku"])
    for number, price in enumerate(prices):
        book.active.append([price, f"s{number}" if skus else "s"])
        book.active.cell(number + 2, 1).number_format = "0.00"
    book.save(project.folder / "prices.xlsx")


def prepare(project, api):
    project.env["API"] = api.url
    project.configure(CONFIG)
    project.write("users.csv", "id,name,seen\n1,Ann,Monday\n2,Bob,Monday\n")
    project.write("bad.csv", "id,name,seen\n1,bad,Monday\n2,Bob,Monday\n")


@pytest.fixture
def old(project, api):
    project.env.pop("PACELINE_DATABASE_URL", None)
    prepare(project, api)
    (project.folder / ".paceline").mkdir()
    with closing(sqlite3.connect(project.folder / ".paceline/store.db")) as connection:
        connection.executescript((RELEASED / "sqlite.sql").read_text())
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        connection.executescript("".join(f"DELETE FROM {name};" for [name] in tables.fetchall()))
        connection.executescript((RELEASED / "sent-files.sql").read_text())
    return project


def send(project, arguments):
    return project.run("send", *arguments.split()).stdout


def test_rows_are_recognised_under_todays_identities(old, api):
    assert "0 sent, 2 unchanged" in send(old, SENT[0])
    old.write("users.csv", "id,name,seen\n1,Ann,Tuesday\n2,Bob,Tuesday\n")
    assert "0 sent, 2 unchanged" in send(old, SENT[1])
    assert not api.calls
    old.write("users.csv", "id,name,seen\n1,Ann,Monday\n2,Bob,Monday\n")
    assert "1 sent, 1 unchanged" in send(old, "users.csv --to lookup")
    assert [call.path for call in api.calls] == ["/users/2"]


@pytest.mark.parametrize(("arguments", "skus"), [(SENT[3], False), (SENT[4], True)])
def test_rounded_numbers_are_not_sent_again_until_they_are_edited(old, api, arguments, skus):
    write_prices(old, PRICES, skus)
    assert "0 sent, 4 unchanged" in send(old, arguments)
    write_prices(old, [0.003, *PRICES[1:]], skus)
    assert "1 sent, 3 unchanged" in send(old, arguments)
    assert [call.json["price"] for call in api.calls] == ["0.003"]


def test_a_dead_row_that_was_superseded_is_no_failure(old):
    [run] = [line.split()[0] for line in old.run("runs").stdout.splitlines() if "bad.csv" in line]
    assert "1 replaced by a later send" in old.run("runs", "resume", run, "--retry-failed").stdout
