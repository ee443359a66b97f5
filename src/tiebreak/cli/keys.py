"""`tiebreak key`: create, list and revoke API keys."""

from datetime import UTC, datetime, timedelta
from typing import Annotated
from uuid import UUID

import typer

from tiebreak.cli.output import note, open_store, print_table, say

commands = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@commands.command()
def create(
    name: Annotated[str, typer.Argument(help="Who or what will use it; shown in the audit log.")],
    role: Annotated[str, typer.Option(help="owner, ci, editor, reviewer, viewer or application.")],
    days: Annotated[int | None, typer.Option(min=1, max=3650, help="Expire after this many days.")] = None,
) -> None:
    """Create a key and print it, this once."""
    expires_at = datetime.now(UTC) + timedelta(days) if days else None
    say(open_store().post("/keys", {"name": name, "role": role, "expires_at": expires_at})["key"])


@commands.command("list")
def list_keys() -> None:
    """List the keys, without their secrets."""
    keys = open_store().get("/keys")
    rows = [(key["id"], key["name"], key["role"], (key["expires_at"] or "never")[:10]) for key in keys]
    print_table(("ID", "Name", "Role", "Expires"), rows)


@commands.command()
def revoke(key_id: Annotated[UUID, typer.Argument(metavar="ID")]) -> None:
    """Make a key stop working at once."""
    open_store().request("DELETE", f"/keys/{key_id}")
    note("Revoked.")
