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
