"""Turns `--to` and the options beside it into a target, and finds who can deliver to it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Final
from urllib.parse import urlsplit

from msgspec.structs import replace

from paceline.base.errors import ConfigError, InputError
from paceline.calls.http.action import HttpAction
from paceline.config.file import Config
from paceline.config.settings import Settings
from paceline.config.targets import Target
from paceline.jobs.payloads import short_hash
from paceline.pacing.policy import kept_limits, parse_limits
from paceline.sending.options import Options

_OPTIONS: Final = {
    "url": "--to",
    "headers": "--header",
    "method": "--method",
    "limits": "--limit",
    "quota": "--quota",
    "concurrency": "--concurrency",
    "success_statuses": "--success-status",
}


def target_name(options: Options) -> str:
    if not options.is_url:
        return options.to
    # A URL may hold a secret, so only its host is spelled out in what gets stored.
    try:
        host = re.sub(r"[^A-Za-z0-9.]+", "-", urlsplit(options.to).hostname or "").strip("-.")[:80]
    except ValueError:
        host = ""
    identity = short_hash(f"{(options.method or 'POST').upper()} {options.to}".encode())[:8]
    return f"{host or 'url'}-{identity}"


def with_overrides(settings: Settings, options: Options) -> Settings:
    if not options.is_url and "/" in options.to:
        raise InputError(
            "--to needs a target's name, or a URL that starts with https:// or http://"
        )
    if options.quota is not None and not options.is_url:
        raise InputError("--quota goes with --to URL; a target has its `quota` in paceline.toml")
    if not options.overrides_target:
        return settings
    if settings.service_url:
        raise InputError(
            "the service at PACELINE_URL delivers only to its deployed targets, as they are: "
            "--to URL, --header, --method, --limit, --replace-limits, --concurrency, --blanks, "
            "--success-status and --if-uncertain are for local runs. "
            "`paceline limit` changes a lane's limit there"
        )
    limits = options.limits
    if not options.is_url:
        configured = settings.load_config().target(options.to)
        if limits and not options.replace_limits:
            limits = _merged(configured.limits, limits)
    given: dict[str, Any] = {
        "url": options.is_url and options.to,
        "headers": dict(map(split_header, options.headers)),
        "method": (options.method or "").upper(),
        "limits": list(limits),
        "concurrency": options.concurrency,
        "blanks": options.blanks,
        "if_uncertain": options.if_uncertain,
        "success_statuses": list(options.success_statuses),
    }
    overrides = {name: value for name, value in given.items() if value}
    if options.quota is not None:
        overrides |= _joining(settings.load_config(), options.quota, options)
    if options.replace_limits:
        overrides.setdefault("limits", [])
    settings = replace(settings, overrides={target_name(options): overrides})
    _check_overrides(settings, target_name(options))
    return settings


def check_deliverable(config: Config, name: str) -> None:
    """For a run that `send` delivers itself."""
    for target in _with_callbacks(config, config.target(name)):
        if target.group:
            raise ConfigError(
                f"{target.name} is run by the workers of the group {target.group}, which need the "
                "service. Start `paceline up`, and send to the target as it is configured"
            )
        if isinstance(target.action, HttpAction) and (unset := target.action.missing_secrets()):
            raise ConfigError(f"set {', '.join(unset)} in the environment; {target.name} needs it")


def split_header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise InputError("--header needs the form 'Name: value'; one has no colon")
    return name.strip(), value.strip()


def _joining(config: Config, name: str, options: Options) -> dict[str, Any]:
    """The settings with which a URL shares a quota, and keeps to what is configured for it.

    `name` may also be a target's, which stands for its quota.
    """
    known = config.targets
    quota = known[name].quota if name in known and name not in config.policies else name
    sharing = [target for target in known.values() if target.quota == quota]
    limits = [] if options.replace_limits else [text for t in sharing for text in t.limits]
    concurrency = min((t.concurrency for t in sharing if t.concurrency), default=None)
    given = {
        "limits": list(_merged(limits, options.limits)),
        "overall_limits": [text for target in sharing for text in target.overall_limits],
        "concurrency": options.concurrency or concurrency,
        "reserve": max((target.reserve for target in sharing), default=0),
    }
    return {"quota": quota} | {setting: value for setting, value in given.items() if value}


def _merged(configured: Sequence[str], given: Sequence[str]) -> tuple[str, ...]:
    """The given limits, and the configured ones that they do not replace."""
    try:
        new = parse_limits(given)
    except ConfigError as error:
        raise InputError(f"--limit: {error}") from None
    current = parse_limits(configured)
    kept = kept_limits(current, new)
    return *(text for text, limit in zip(configured, current, strict=True) if limit in kept), *given


def _check_overrides(settings: Settings, name: str) -> None:
    """A fault is told by the option that was typed, and not by the setting that it became."""
    try:
        settings.load_config()
    except ConfigError as error:
        for setting, option in _OPTIONS.items():
            if str(error).startswith(place := f"targets.{name}.{setting}"):
                problem = str(error).removeprefix(place).lstrip(".")
                raise InputError(f"{option}{'' if problem[:1] == ':' else ' '}{problem}") from None
        raise


def _with_callbacks(config: Config, target: Target) -> Iterator[Target]:
    yield target
    each = target.pages.each if target.pages else None
    for name in filter(None, (target.on_success, target.on_failure, each, *target.steps)):
        yield from _with_callbacks(config, config.target(name))
