"""The pytest plugin, which gives every project that has Paceline the `paceline_sandbox` fixture."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from paceline.testing.sandbox import Sandbox


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("paceline_folder", "the folder of the sandbox's paceline.toml, from the rootdir")


@pytest.fixture
def paceline_sandbox(pytestconfig: pytest.Config) -> Iterator["Sandbox"]:
    """A Paceline of this test's own: no processes, no network, and a clock that it moves."""
    from paceline.testing.sandbox import Sandbox

    root, chosen = pytestconfig.rootpath, pytestconfig.getini("paceline_folder")
    with Sandbox(root / chosen if chosen else None, default_folder=root) as sandbox:
        yield sandbox
