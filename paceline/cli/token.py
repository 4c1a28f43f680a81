"""`paceline token`"""

import click

from paceline.base.access import Access, Role
from paceline.cli.backend import open_backend
from paceline.cli.words import echo, echo_json, echo_table, json_option, local_time
from paceline.operations import tokens


@click.group()
def token() -> None:
    """Create, list and revoke tokens for the REST API and the dashboard."""


@token.command()
@click.argument("name")
@click.option("--role", required=True, type=click.Choice([role.value for role in Role]))
@click.option("--target", "targets", multiple=True, help="Limit it to this target. Repeatable.")
@click.option("--group", "groups", multiple=True, help="Limit it to this group. Repeatable.")
@click.option("--key", help="Limit it to the jobs of this key.")
@json_option
def create(
    name: str,
    role: str,
    targets: tuple[str, ...],
    groups: tuple[str, ...],
    key: str | None,
    as_json: bool,
) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    if key == "":  # As from an unset variable, which must not give a token for everything.
        raise click.BadParameter("it cannot be blank", param_hint="--key")
    access = Access(Role(role), targets, groups, key or "")
    secret = tokens.create_token(open_backend(create=True), name, access)
    if as_json:
        echo_json({"name": name, "access": access, "token": secret})
    else:
        echo(secret)
        echo("Keep it now: it cannot be shown again.", err=True)


@token.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens."""
    found = tokens.list_tokens(open_backend())
    if as_json:
        echo_json(found)
    elif found:
        rows = [(t.name, t.access.role, _scope(t.access), local_time(t.created_at)) for t in found]
        echo_table(("NAME", "ROLE", "MAY TOUCH", "CREATED"), rows)
    else:
        echo("No tokens yet. Try: paceline token create NAME --role viewer")


@token.command()
@click.argument("name")
@json_option
def revoke(name: str, as_json: bool) -> None:
    """Revoke a token at once, and with it any dashboard session that it began."""
    tokens.revoke_token(open_backend(), name)
    if as_json:
        echo_json({"revoked": name})
    else:
        echo(f"Revoked {name}.")


def _scope(access: Access) -> str:
    named = ", ".join([*access.targets, *(f"group {name}" for name in access.groups)])
    return (named or "everything") + (f" of the key {access.key}" if access.key else "")
