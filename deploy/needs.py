"""What a paceline.toml needs on GCP: secrets, worker groups and the user's own modules."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, Final, NamedTuple

from deploy.errors import refuse

_REFERENCE: Final = re.compile(r"\$\{((?:[^{}]|\{key\})+)\}")
_VARIABLE: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SECRET: Final = re.compile(r"[A-Za-z0-9_-]{1,255}")
_GROUP: Final = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_BEFORE_CODE: Final = re.compile(r"-[a-z]*[ce]")
_FITS_AN_ACCOUNT: Final = re.compile(r"[a-z0-9-]{0,14}[a-z0-9]")

Document = Mapping[str, Any]


class Secrets(NamedTuple):
    named: dict[str, str]
    """Each secret, and the environment variable that may supply it ("" if none does)."""
    prefixes: set[str]
    """Of the families of secrets from which a job's key chooses."""


def secret_for(variable: str) -> str:
    if not _VARIABLE.fullmatch(variable):
        refuse(f"expected the name of an environment variable, found {variable!r}")
    return f"paceline-{variable}"


def secrets(document: Document, environment: Iterable[str], reserved: Iterable[str]) -> Secrets:
    """The function's. `reserved` are Paceline's own, which no target may reach."""
    found = Secrets({}, set())
    for reference in _REFERENCE.findall("\n".join(_texts(_for_the_function(document)))):
        stored = reference.startswith("secret:")
        name = reference.removeprefix("secret:")
        before, keyed, _ = name.partition("{key}")
        sample = name.replace("{key}", "KEY")
        if not _SECRET.fullmatch(sample if stored else secret_for(sample)):
            refuse(f"${{{reference}}}: expected the name of a secret in this project")
        secret = before if stored else f"paceline-{before}"
        if any(own.startswith(secret) if keyed else own == secret for own in reserved):
            hint = "; start the name with more fixed text" if keyed else ""
            refuse(f"${{{reference}}} would let a target read Paceline's own secrets{hint}")
        if not keyed:
            found.named[secret] = found.named.get(secret, "") if stored else name
            continue
        found.prefixes.add(secret)
        if not stored:
            family = re.compile(name.replace("{key}", "[A-Z0-9_]+"))
            found.named.update({secret_for(v): v for v in environment if family.fullmatch(v)})
    return found


def refresh_tokens(document: Document) -> Document:
    """The part of the document whose secrets the function replaces as their provider does."""
    tables = _auth_tables(document)
    return {"refresh_tokens": [auth.get("refresh_token") for auth in tables]}


def groups(document: Document, extra: Iterable[str]) -> dict[str, str]:
    """Each group, and the id of its workers' service account."""
    names = {*_texts([target.get("group") for target in _targets(document).values()]), *extra}
    return {name: _account_for(name) for name in sorted(names)}


def modules(document: Document) -> set[str]:
    """The top-level names of the task modules and credential hooks."""
    hooks = _texts([auth.get("hook") for auth in _auth_tables(document)])
    tasks = _texts(document.get("tasks", ()))
    return {re.split(r"[.:]", name)[0] for name in (*tasks, *hooks)}


def _account_for(group: str) -> str:
    if not _GROUP.fullmatch(group):
        refuse(f"a group needs a name of letters, digits, '-', '_' and '.'; it is {group!r}")
    if not _FITS_AN_ACCOUNT.fullmatch(group):
        digest = hashlib.sha256(group.encode()).hexdigest()
        group = f"{re.sub('[^a-z0-9]', '-', group.lower())[:8]}-{digest[:6]}"
    return f"paceline-group-{group}"


def _targets(document: Document) -> dict[str, Document]:
    targets = document.get("targets", {})
    if not (isinstance(targets, dict) and all(isinstance(t, dict) for t in targets.values())):
        refuse("paceline.toml: targets: expected a table of tables")
    return targets


def _for_the_function(document: Document) -> Document:
    """A group's workers have their own code and secrets, and a schedule's payload is only data."""
    targets = {name: t for name, t in _targets(document).items() if "group" not in t}
    return {**document, "targets": targets, "schedules": {}}


def _auth_tables(document: Document) -> list[Document]:
    tables = (target.get("auth") for target in _for_the_function(document)["targets"].values())
    return [auth for auth in tables if isinstance(auth, dict)]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _without_code(item) if key == "command" else _texts(item)


def _without_code(command: Any) -> Iterator[str]:
    """In `sh -c CODE`, a `${NAME}` is the shell's own."""
    for before, word in pairwise(["", *_texts(command)]):
        if not _BEFORE_CODE.fullmatch(before):
            yield word
