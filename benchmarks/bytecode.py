"""Compiles the checkout, as pip compiles a package that it installs.

Where PYTHONDONTWRITEBYTECODE is set, as in many containers, an editable install has no bytecode.
Every process would then spend a third of its start-up compiling Paceline.
"""

import compileall
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_FOLDERS = ("paceline", "functions", "cron_service", "rate_limited_app", "client", "benchmarks")


def compile_checkout() -> None:
    for folder in _FOLDERS:
        compileall.compile_dir(_ROOT / folder, quiet=2)
