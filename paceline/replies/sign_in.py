"""Recognising a sign-in page, which is how a web framework or a proxy says 401 to a browser.

A match means that the call did nothing and may be repeated, so the patterns are narrow:
`/accounts/login/` matches, and `/articles/how-to-login` does not.
"""

import re
from urllib.parse import parse_qs, urlsplit

_SIGN_IN = r"(log|sign)[-_]?(in|on)|sso|saml2?"
_PATH = re.compile(
    rf"^/({_SIGN_IN}|cdn-cgi/access/login)/"
    rf"|/(wp-|service|user[-_]?)?({_SIGN_IN}|auth|authenticate|authorize|sessions?/new|oauth2/start)"
    r"(\.\w{2,6})?/?$",
    re.IGNORECASE,
)
_HOST = re.compile(rf"({_SIGN_IN})\..+\..+|accounts\.google\.com")

_MOST_PAGE_BYTES = 256 * 1024
_SHORT_PAGE_CHARS = 1000
_FIRST_TAG = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?(?:<!--[^>]*>\s*)*<(?:!doctype\s+)?(\w+)[\s>]", re.I
)
_PAGE_TAGS = frozenset({b"html", b"head", b"body", b"meta", b"script", b"title"})
_FRAGMENT_TAGS = frozenset({b"form", b"div", b"p", b"h1", b"h2", b"center", b"span", b"style"})
_FORWARDS_TO = re.compile(
    r"""(?:\blocation(?:\.href)?\s*=|\blocation\.(?:replace|assign)\(|\d\s*;\s*url=)"""
    r"""\s*["']?([^"'\s<>]+)""",
    re.IGNORECASE,
)
_PASSWORD_FIELD = re.compile(r"""<input\b[^<>]*\b(type|name)=["']?password""", re.IGNORECASE)
_FORM_ACTION = re.compile(r"""<form\b[^<>]*\baction=["']?([^"'\s<>]+)""", re.IGNORECASE)
_HEADING = re.compile(r"<(?:title|h1|h2)\b[^<>]*>([^<]*)", re.IGNORECASE)
_LINK_OR_TAG = re.compile(r"<a\b.*?</a>|<[^<>]*>", re.IGNORECASE | re.DOTALL)
_WORDS = re.compile(r"\b(log|sign)[ -]?(in|on)\b|session (has )?expired", re.IGNORECASE)
_DONE = re.compile(
    r"\b(saved|thanks|thank you|success|received|submitted|created)\b", re.IGNORECASE
)


def is_sign_in_url(location: str) -> bool:
    """Whether a redirect's `Location`, absolute or relative, leads to a sign-in page."""
    try:
        url = urlsplit(location)
    except ValueError:
        return False
    parameters = parse_qs(url.query).keys()
    path = "/" + url.path.partition(";")[0].lstrip("/")  # Java appends `;jsessionid=`.
    return bool(
        _PATH.search(path)
        or _PATH.search(url.fragment)  # A single-page app's route, such as `/#/login`.
        or _HOST.fullmatch(url.hostname or "")
        or "SAMLRequest" in parameters
        or {"client_id", "redirect_uri"} <= parameters
    )


def is_page(body: bytes) -> bool:
    """Whether a body is meant as a whole HTML document, whatever its `Content-Type` says."""
    return _first_tag(body) in _PAGE_TAGS


def is_html(body: bytes) -> bool:
    """Whether a body is a page, or a fragment of one."""
    return (tag := _first_tag(body)) in _PAGE_TAGS or tag in _FRAGMENT_TAGS


def _first_tag(body: bytes) -> bytes | None:
    found = _FIRST_TAG.match(body, 0, 4096)
    return found[1].lower() if found else None


def signs_of_sign_in(page: bytes) -> int:
    """Counts two signs: that the page has a field for signing in, and that it says so.

    A short page that forwards the browser to a sign-in page has both.
    A page that says that the work was done loses one, since its form may be part of the layout.
    """
    html = page[:_MOST_PAGE_BYTES].decode(errors="replace")
    actions = _FORM_ACTION.findall(html)
    has_form = bool(_PASSWORD_FIELD.search(html)) or any(map(is_sign_in_url, actions))
    headings = _HEADING.findall(html)
    if len(html) <= _SHORT_PAGE_CHARS:  # All of it counts, but for links such as a menu's.
        headings.append(_LINK_OR_TAG.sub(" ", html))
    forwards = len(html) <= _SHORT_PAGE_CHARS and any(
        map(is_sign_in_url, _FORWARDS_TO.findall(html))
    )
    signs = 2 if forwards else has_form + any(map(_WORDS.search, headings))
    return signs - any(map(_DONE.search, headings))
