"""Merges `command_defaults` and `command_templates` into a command target's table."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

from paceline.base.errors import ConfigError
from paceline.base.tables import keys_of, read_table, refuse_unknown
from paceline.calls.command.action import CommandAction

REST: Final = "..."
"""Where a template takes the target's own words. Without it, they go last."""
BUILT_IN: Final = {
    "python": {"command": [sys.executable]},
    "perl": {"command": ["perl"]},
    "shell": {"command": ["sh"]},
}

Table = Mapping[str, Any]


class Presets:
    def __init__(self, defaults: Table, templates: Mapping[str, Table], folder: Path) -> None:
        _check(defaults, "command_defaults", command=("true",))
        for name, template in templates.items():
            _check({"command": ["true"], **template}, f"command_templates.{name}")
        self._defaults = defaults
        self._templates: dict[str, Table] = {**BUILT_IN, **templates}
        self._folder = folder

    def apply(self, table: Table, where: str) -> Table:
        """Returns the merged table. The target's keys win over the template's, then defaults."""
        if "command" not in table:
            return table
        name = table.get("template")
        if name is not None and name not in list(self._templates):
            known = ", ".join(self._templates)
            raise ConfigError(f"{where}.template: expected one of {known}, found {name!r}")
        template = self._templates[name] if name else {}
        layers = [_with_streams(layer) for layer in (self._defaults, template, table)]
        merged = {key: value for layer in layers for key, value in layer.items()}
        merged.pop("template", None)
        # A value of the wrong type is left as it is, for `read_table` to explain.
        if isinstance(merged.get("env"), dict):
            merged["env"] = {k: v for layer in layers for k, v in layer.get("env", {}).items()}
        if isinstance(cwd := merged.get("cwd", "."), str):
            merged["cwd"] = str(self._folder / cwd)
        if isinstance(own := table["command"], list):
            around = list(template.get("command", ()))
            at = around.index(REST) if REST in around else len(around)
            merged["command"] = [*around[:at], *own, *around[at + 1 :]]
        return merged


def _with_streams(table: Table) -> dict[str, Any]:
    """`output` stands for both streams."""
    both = dict.fromkeys(("stdout", "stderr"), table["output"]) if "output" in table else {}
    return both | {key: value for key, value in table.items() if key != "output"}


def _check(table: Table, where: str, **given: Any) -> None:
    refuse_unknown(table, keys_of(CommandAction) - given.keys() | {"output"}, where)
    read_table(CommandAction, _with_streams(table), where, **given)
