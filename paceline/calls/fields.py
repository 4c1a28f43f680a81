"""Which fields of a payload an action reads."""

from typing import Final

from paceline.calls.action import Action
from paceline.calls.command.action import CommandAction
from paceline.calls.http.action import HttpAction
from paceline.calls.templates import Field, Shape

_TEMPLATES: Final = ("url", "query", "body", "form", "command", "env")


def fields_of(action: Action) -> dict[str, bool]:
    """The fields that its templates name, and whether each is required.

    `{key}` is among them. It reads the job's key, and the payload only for a job without one.
    """
    fields: dict[str, bool] = {}
    for part in Shape([getattr(action, name, None) for name in _TEMPLATES]).parts():
        if isinstance(part, Field):
            fields[part.name] = fields.get(part.name, False) or not part.optional
    return dict(sorted(fields.items()))


def takes_whole_payload(action: Action) -> bool:
    """Whether the API, program or task gets more of the payload than `fields_of` names."""
    if isinstance(action, HttpAction):
        return action.sends_payload
    return not isinstance(action, CommandAction) or action.payload_on_stdin
