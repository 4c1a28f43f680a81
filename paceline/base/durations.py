"""Lengths of time, as people write and read them."""

import math
import re

from paceline.base.errors import ConfigError

_UNITS = {
    name: seconds
    for names, seconds in (
        ("ms millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", 60.0),
        ("h hr hrs hour hours", 3600.0),
        ("d day days", 86400.0),
        ("w week weeks", 604800.0),
    )
    for name in names.split()
}
_TERM = r"(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)\s*"


def parse_duration(text: str) -> float:
    """Seconds in a text such as "90s", "1h30m" or "7 days"."""
    plain = text.strip().lower()
    terms = re.findall(_TERM, plain) if re.fullmatch(f"(?:{_TERM})+", plain) else []
    if terms and all(unit in _UNITS for _, unit in terms):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in terms)
        if math.isfinite(seconds):
            return seconds
    raise ConfigError(f'expected a duration such as "90s", "1h30m" or "7 days"; found {text!r}')


def format_duration(seconds: float) -> str:
    """A rounded text such as "20 ms", "1.5 s" or "1 h 30 min", which `parse_duration` reads."""
    if 0 < seconds < 0.9995:
        return f"{max(1, round(seconds * 1000))} ms"
    if seconds < 59.95:
        return f"{round(max(0.0, seconds), 1):g} s"
    for large, small, per_large in (("min", "s", 60), ("h", "min", 60), ("d", "h", 24)):
        whole, part = divmod(round(seconds / _UNITS[small]), per_large)
        if large == "d" or whole < (60 if large == "min" else 24):
            break
    return f"{whole} {large} {part} {small}" if part else f"{whole} {large}"
