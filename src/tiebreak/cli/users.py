"""`tiebreak user`, `tiebreak workspace` and `tiebreak restrict`: who may do what."""

from typing import Annotated, Any

import typer

from tiebreak.cli.output import lasting_link, note, open_store, print_table, say
from tiebreak.errors import TiebreakError, did_you_mean

commands = typer.Typer(help="Invite, list and remove members, and change their roles.", no_args_is_help=True)
workspaces = typer.Typer(help="Create and list workspaces.", no_args_is_help=True)
top_level = typer.Typer()

_ROLES = "owner, editor, reviewer or viewer."

Who = Annotated[str, typer.Argument(metavar="EMAIL", help="Or the member's name or ID.")]


def _id_of(everyone: list[dict[str, Any]], who: str) -> str:
    """Names come last, since people choose their own."""
    for field, wanted in (("id", who), ("email", who.lower()), ("name", who)):
        found = {each["id"] for each in everyone if each.get(field) == wanted}
        if len(found) > 1:
            raise TiebreakError(f"Several are named {who!r}. Use an email or an ID.")
        if found:
            return str(found.pop())
    hint = did_you_mean(who, [each.get("email") or each["name"] for each in everyone])
    raise TiebreakError(f"There is no member {who!r}.{hint or ' `tiebreak user list` shows them.'}")


def _member_path(who: str) -> str:
    return f"/members/{_id_of(open_store().get('/members'), who)}"


def _print_link(link: dict[str, Any]) -> None:
    say(lasting_link(link["url"]))
    note(f"Send this link to {link['email']} alone. It works once, until {link['expires_at'][:16]} UTC.")


@commands.command()
def invite(email: str, role: Annotated[str, typer.Option(help=_ROLES)]) -> None:
    """Print a link with which a person joins the workspace."""
    _print_link(open_store().post("/invitations", {"email": email, "role": role}))


@commands.command("list")
def list_members() -> None:
    """List the members and, for an owner, the open invitations."""
    api = open_store()
    rows = [(each["id"], each["name"], each["email"] or "", each["role"]) for each in api.get("/members")]
    if api.get("/whoami")["role"] == "owner":
        rows += [("invited", "", each["email"], each["role"]) for each in api.get("/invitations")]
    print_table(("ID", "Name", "Email", "Role"), rows)


@commands.command("role")
def change_role(who: Who, role: Annotated[str, typer.Argument(help=_ROLES)]) -> None:
    """Change a member's role, for their sessions and personal keys too."""
    open_store().request("PATCH", _member_path(who), {"role": role})
    note(f"{who} now has the role {role}.")


@commands.command()
def remove(who: Who) -> None:
    """Remove a member, ending their sessions and personal keys, or withdraw an invitation."""
    api = open_store()
    invited = next((each for each in api.get("/invitations") if each["email"] == who.lower()), None)
    api.request("DELETE", f"/invitations/{invited['id']}" if invited else _member_path(who))
    note("Withdrawn." if invited else "Removed. CI and application keys keep working: rotate any that they have seen.")


@commands.command()
def reset(who: Who) -> None:
    """Print a link with which a member chooses a new password."""
    _print_link(open_store().post(f"{_member_path(who)}/reset-link"))


@workspaces.command("create")
def create_workspace(name: str) -> None:
    """Create a workspace that you own, and print an owner's key for it, this once."""
    say(open_store().post("/workspaces", {"name": name, "with_key": True})["key"])


@workspaces.command("list")
def list_workspaces() -> None:
    """List your workspaces. An API key belongs to one."""
    print_table(("ID", "Name", "Role"), [list(each.values()) for each in open_store().get("/workspaces")])


@top_level.command()
def restrict(
    kind: Annotated[str | None, typer.Argument(help="project, dataset, queue or prompt.")] = None,
    name: Annotated[str | None, typer.Argument(help="Its name or ID.")] = None,
    to: Annotated[
        list[str] | None, typer.Option(metavar="EMAIL", help="A member, or a CI key's name. Repeatable.")
    ] = None,
    lift: Annotated[bool, typer.Option("--lift", help="Open it to everyone again.")] = False,
) -> None:
    """Show something only to owners and named people, or name a prompt's owners. Alone, lists what is restricted."""
    api = open_store()
    if kind:
        if not name or (lift and to):
            raise TiebreakError("Name what to restrict, then give --to or --lift, or neither for owners alone.")
        pipelines = [{"id": key["user_id"], "name": key["name"]} for key in api.get("/keys") if key["role"] == "ci"]
        everyone = api.get("/members") + pipelines
        people = None if lift else [_id_of(everyone, who) for who in to or ()]
        api.request("PUT", "/restrictions", {"kind": kind, "name": name, "people": people})
    rows = [
        (each["kind"], each["name"], ", ".join(["owners", *(one["email"] or one["name"] for one in each["people"])]))
        for each in api.get("/restrictions")
    ]
    rows += [
        (each["kind"], each["name"], f"those who may see {each['follows']}, whose text it holds")
        for each in api.get("/restrictions/followers")
    ]
    print_table(("Kind", "Name", "Only for"), rows)
