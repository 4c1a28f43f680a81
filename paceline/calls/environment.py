"""The secrets among this process's environment variables, which tasks and commands may echo."""

import os
import re
from typing import Final

SENSITIVE: Final = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|(^|_)KEY(_|$)|APIKEY", re.IGNORECASE)
_PASSWORD_IN_URL: Final = re.compile(r"://[^/:@]*:([^/@]+)@")


def own_variables() -> set[str]:
    """Paceline's variables, and those that they point to with `${NAME}`."""
    names = {name for name in os.environ if name.startswith("PACELINE_")}
    values = (os.environ[name] for name in names)
    return names | {value[2:-1] for value in values if value.startswith("${")}


def secret_values() -> list[str]:
    found = []
    for name, value in os.environ.items():
        if SENSITIVE.search(name) or name == "PACELINE_DATABASE_URL":
            found.append(os.environ.get(value[2:-1], "") if value.startswith("${") else value)
        found += _PASSWORD_IN_URL.findall(value)
    # The longest first, so that masking a part does not hide the whole from view.
    return sorted({value.strip() for value in found}, key=len, reverse=True)
