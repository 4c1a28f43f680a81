"""The folder beside `paceline.toml` in which local state is kept."""

from pathlib import Path
from typing import Final

from paceline.base.errors import ConfigError

STATE_FOLDER: Final = ".paceline"


def state_path(project: Path, name: str) -> Path:
    """Creates the state folder, which is private since it holds payloads, replies and tokens."""
    state = project / STATE_FOLDER
    try:
        if not state.is_dir():
            state.mkdir(mode=0o700, exist_ok=True)
            (state / ".gitignore").write_text("*\n")
    except OSError as error:
        raise ConfigError(f"cannot create {state}: {error.strerror}") from None
    return state / name
