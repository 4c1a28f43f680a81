"""`paceline init`"""

from importlib.resources import files
from pathlib import Path

import click

from paceline.base.errors import ConfigError


@click.command()
def init() -> None:
    """Write a commented paceline.toml in the current folder."""
    example = files("paceline.config").joinpath("example.toml").read_text(encoding="utf-8")
    try:
        with Path("paceline.toml").open("x", encoding="utf-8") as file:
            file.write(example)
    except FileExistsError:
        raise ConfigError("paceline.toml already exists here; it was left as it is") from None
    except OSError as error:
        raise ConfigError(f"cannot write paceline.toml: {error.strerror}") from None
    click.echo("Wrote paceline.toml. Set its url, then: paceline send FILE --to create-user")
