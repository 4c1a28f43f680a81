"""Finds now what a target's first call would find missing. It makes no call and runs no hook."""

import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from paceline.base.errors import ConfigError, PacelineError
from paceline.calls.command.action import CommandAction
from paceline.calls.credentials.auth_headers import find_hook
from paceline.calls.http.action import HttpAction
from paceline.calls.secrets import UsedSecrets
from paceline.calls.templates import Secret, parse
from paceline.config.targets import Target


class Finding(NamedTuple):
    subject: str
    verdict: Literal["ok", "skipped", "failed"]
    detail: str = ""


def attempt(subject: str, step: Callable[[], object]) -> Finding:
    try:
        step()
    except PacelineError as error:
        return Finding(subject, "failed", str(error))
    return Finding(subject, "ok")


def check_target(target: Target, folder: Path, key: str | None) -> Iterator[Finding]:
    """`key` picks the tenant whose secrets are looked up, where each has its own."""
    action = target.action
    for name in action.secrets if isinstance(action, HttpAction | CommandAction) else ():
        subject = f"{target.name}: secret {name}"
        if key is None and "{key}" in name:
            yield Finding(subject, "skipped", "each key has its own; name one with --key")
        else:
            yield attempt(subject, partial(UsedSecrets(key or "").resolve, name))
    if isinstance(action, HttpAction) and action.auth and (hook := action.auth.hook):
        yield attempt(f"{target.name}: hook {hook}", partial(find_hook, hook, folder))
    if isinstance(action, CommandAction):
        yield _check_program(target.name, action)


def _check_program(target: str, action: CommandAction) -> Finding:
    program = action.command[0]
    subject = f"{target}: program {program}"
    if "PATH" in action.env or any(isinstance(part, Secret) for part in parse(program)):
        return Finding(subject, "skipped", "where it is depends on its variables")

    def find() -> None:
        if not Path(action.cwd).is_dir():
            raise ConfigError(f"its folder {action.cwd} does not exist")
        if not shutil.which(Path(action.cwd, program).absolute() if os.sep in program else program):
            raise ConfigError("it is not installed, or may not be run")

    return attempt(subject, find)
