"""The manual's links lead somewhere, and it leaves out no page or variable."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*ROOT.glob("*.md"), *MANUAL, *(ROOT / "examples").glob("*/*.md")]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    return re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"`.*?`", "", prose(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in links(page):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        assert not anchor or anchor in anchors(linked), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(MANUAL) <= {ROOT / path for path, _ in links(ROOT / "README.md")}


def test_every_variable_is_in_the_manual():
    source = "".join(path.read_text() for path in (ROOT / "paceline").rglob("*.py"))
    manual = "".join(page.read_text() for page in MANUAL)
    names = set(re.findall(r'"(PACELINE_[A-Z_]+)"', source))
    assert {name for name in names if name not in manual} == set()
