"""`tiebreak key`: create, list, rotate and revoke API keys."""

from typing import Annotated
from uuid import UUID

import typer

from tiebreak.cli.output import note, open_store, print_table, say

commands = typer.Typer(help="Create, list, rotate and revoke API keys.", no_args_is_help=True)


@commands.command()
def create(
    name: Annotated[str, typer.Argument(help="Who or what will use it; shown in the audit log.")],
    role: Annotated[str, typer.Option(help="owner, ci, editor, reviewer, viewer or application.")],
    days: Annotated[int | None, typer.Option(min=1, max=3650, help="Expire after this many days.")] = None,
) -> None:
    """Create a key and print it, this once."""
    say(open_store().post("/keys", {"name": name, "role": role, "days": days})["key"])


@commands.command("list")
def list_keys() -> None:
    """List the keys, without their secrets."""
    keys = open_store().get("/keys")
    rows = [
        (key["id"], key["name"], key["role"], key["holder"] or "itself", (key["expires_at"] or "never")[:10])
        for key in keys
    ]
    print_table(("ID", "Name", "Role", "Acts as", "Expires"), rows)


@commands.command()
def rotate(
    key_id: Annotated[UUID, typer.Argument(metavar="ID")],
    grace_hours: Annotated[float, typer.Option(min=0, help="How long the old key goes on working.")] = 24,
) -> None:
    """Print a new key with the same name, role and lifetime."""
    say(open_store().post(f"/keys/{key_id}/rotate", {"grace_hours": grace_hours})["key"])
    note(f"The old key stops working in {grace_hours:g} hours." if grace_hours else "The old key has stopped working.")


@commands.command()
def revoke(key_id: Annotated[UUID, typer.Argument(metavar="ID")]) -> None:
    """Make a key stop working at once."""
    open_store().request("DELETE", f"/keys/{key_id}")
    note("Revoked.")
