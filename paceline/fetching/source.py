"""Turns the URL or target of `paceline fetch`, and the options beside it, into a target."""

import re
from typing import Any, Final

from msgspec.structs import replace

from paceline.base.errors import ConfigError, InputError
from paceline.calls.http.action import HttpAction
from paceline.config.file import read_document
from paceline.config.settings import Settings
from paceline.fetching.options import FetchOptions
from paceline.files.options import STANDARD_STREAM
from paceline.jobs import payloads
from paceline.sending.destination import target_name, with_overrides
from paceline.sending.options import Options

_KEYS: Final = (
    *("records", "next", "cursor", "page", "offset", "has_more", "total", "max_pages"),
    *("since", "each"),
)
_WAYS: Final = ({"next", "cursor"}, {"page"}, {"offset"})
"""An option for one way to page replaces a target's keys for the others."""
_SETTING: Final = re.compile(rf"`({'|'.join(_KEYS)}|copy)`")


def as_send(options: FetchOptions) -> Options:
    """The options that `fetch` has in common with `send`."""
    method = options.method
    if "://" in options.source:
        method = method or ("GET" if options.data is None else "POST")
    elif "/" in options.source:
        raise InputError(
            "fetch needs a target's name, or a URL that starts with https:// or http://"
        )
    return Options(
        file=STANDARD_STREAM,
        to=options.source,
        headers=options.headers,
        method=method,
        limits=options.limits,
        quota=options.quota,
        concurrency=options.concurrency,
        success_statuses=options.success_statuses,
        results=options.output,
    )


def payload_of(options: FetchOptions) -> bytes:
    try:
        return payloads.encode(payloads.decode_written((options.data or "{}").encode()))
    except (InputError, UnicodeError) as error:
        raise InputError(f"--data: {error}") from None


def with_source(settings: Settings, options: FetchOptions) -> Settings:
    """The settings have overrides if no service knows the target as the fetch needs it."""
    common, given = as_send(options), _pages(options)
    if settings.service_url:
        if given or common.overrides_target:
            raise InputError(
                "the service at PACELINE_URL fetches only from its deployed targets, as they are. "
                "Put the URL and the options into a target with a `pages` table"
            )
        return settings
    name = target_name(common)
    try:
        settings = with_overrides(settings, common)
    except InputError as error:
        raise InputError(str(error).replace("--to URL", "a URL").replace("--to", "URL")) from None
    if not common.is_url:
        target = settings.load_config().target(name)
        if not isinstance(target.action, HttpAction):
            raise InputError(f"{name} has no url, so it has no pages to fetch")
        if target.pages and not given:
            return settings
        own = read_document(settings.config_path)["targets"][name].get("pages", {})
        chosen = [way for way in _WAYS if given.keys() & way]
        replaced = {key for way in _WAYS if chosen and way not in chosen for key in way}
        given = {key: value for key, value in own.items() if key not in replaced} | given
    table = {**settings.overrides.get(name, {}), "pages": given}
    settings = replace(settings, overrides={name: table})
    try:
        settings.load_config()
    except ConfigError as error:
        place = re.match(
            rf"targets\.{re.escape(name)}\.(pages\.each|each\.url|pages): ", str(error)
        )
        if place is None:
            raise
        option = "" if place[1] == "pages" else "--each: "
        raise InputError(option + str(error)[place.end() :]) from None
    return settings


def with_option_names(text: str) -> str:
    """Writes the keys of a `pages` table as the options that stand for them."""
    return _SETTING.sub(lambda key: "--" + key[1].replace("_", "-"), text)


def _pages(options: FetchOptions) -> dict[str, Any]:
    given = {key: value for key in _KEYS if (value := getattr(options, key)) is not None}
    given |= {key: False for key in ("has_more", "total") if given.get(key) == "false"}
    for text in options.copies:
        name, equals, path = text.partition("=")
        if not (name and equals):
            raise InputError(f"--copy needs the form NAME=PATH; it is {text!r}")
        given.setdefault("copy", {})[name] = path
    return given
