"""examples/spreadsheet, against Django REST framework."""

import openpyxl

from benchmarks.harness import get_json
from tests.support.examples import example


def column(project, name, heading):
    header, *rows = openpyxl.load_workbook(project.folder / name).active.values
    return [row[header.index(heading)] for row in rows]


def edit(project, name, **cells):
    book = openpyxl.load_workbook(project.folder / name)
    for place, value in cells.items():
        book.active[place] = value
    book.save(project.folder / name)


def test_an_export_is_imported_corrected_and_kept_up_to_date(project):
    with example(project, "spreadsheet") as (url, (whole, fixed)):

        def contacts():
            return {each.pop("customer_no"): each for each in get_json(f"{url}/contacts/")}

        assert "3 succeeded, 1 dead, 1 invalid" in project.run(*whole, expect=1).stdout
        stored = contacts()
        ids = {number: contact.pop("id") for number, contact in stored.items()}
        assert stored["0018"] == {
            "email": "bob@example.com",
            "phone": "+44 20 7946 0002",
            "employees": 1200,
            "signed_up": "2024-02-13",
            "tags": ["new", "retail", "vip"],
            "writes": 1,
        }
        assert (stored["0017"]["employees"], stored["0017"]["signed_up"]) == (36, "2024-02-01")
        assert (stored["0021"]["phone"], stored["0021"]["signed_up"]) == ("", "2024-03-02")
        new_ids = [None, ids["0018"], None, None, ids["0021"], ids["0017"]]
        assert column(project, "out.xlsx", "new_id") == new_ids
        assert column(project, "fix.xlsx", "Customer No") == ["0019", "0020"]
        assert "email: Enter a valid email address." in column(project, "fix.xlsx", "error")[0]

        edit(project, "fix.xlsx", B2="cy@example.com", D3=3)
        assert "2 succeeded" in project.run(*fixed).stdout
        assert contacts()["0019"]["phone"] == "+44 20 7946 0003"

        new = {"A11": "0022", "B11": "flo@example.com", "D11": 2, "E11": "05/03/2024"}
        edit(project, "leads.xlsx", B6="cy@example.com", D8=3, F10="vip", **new)
        assert "2 sent, 4 unchanged" in project.run(*whole).stdout
        assert [contact["writes"] for contact in contacts().values()] == [2, 1, 1, 1, 1, 1]
        assert contacts()["0017"]["tags"] == ["vip"]
        assert column(project, "fix.xlsx", "Customer No") == []
