"""`tiebreak webhook`: where news goes, and what became of it."""

import os
import time
from typing import Annotated, Any, Literal
from urllib.parse import quote
from uuid import UUID

import typer

from tiebreak.cli.compare import AsJson
from tiebreak.cli.output import note, open_store, print_json, print_table, say
from tiebreak.errors import TiebreakError

commands = typer.Typer(help="Send news to a URL, Slack, GitHub Actions or email. For owners.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The webhook's name.")]
_WAIT_SECONDS = 60


def _repeatable(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} Repeatable.")


Events = Annotated[list[str] | None, _repeatable("--on", "EVENT", "One of `webhook events`, 'tag:*' or '*'.")]
Only = Annotated[list[str] | None, _repeatable("--only", "NAME", "Only news of this prompt, release or project.")]
Excluded = Annotated[list[str] | None, _repeatable("--except", "NAME", "No news of this one.")]
Headers = Annotated[list[str] | None, _repeatable("--header", "'NAME: VALUE'", "Sent with each request.")]
Token = Annotated[str | None, typer.Option(metavar="VARIABLE", help="Send this variable's value as a bearer token.")]


def _path(name: str) -> str:
    return f"/webhooks/{quote(name, safe='')}"


def _headers(lines: list[str] | None, token_env: str | None) -> dict[str, str]:
    if any(":" not in line for line in lines or ()):
        raise TiebreakError("--header takes 'NAME: VALUE'.")
    headers = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines or ())}
    if token_env and not os.environ.get(token_env):
        raise TiebreakError("--token-env takes the name of an environment variable, and that one is not set.")
    return headers | ({"Authorization": f"Bearer {os.environ[token_env]}"} if token_env else {})


def _show_secret(secret: str) -> None:
    note("Its signing secret is shown only this once:")
    say(secret)


@commands.command()
def add(
    name: Name,
    target: Annotated[str, typer.Argument(help="A URL; for email, addresses with commas between them.")],
    events: Events = None,
    kind: Literal["webhook", "slack", "github", "email"] = "webhook",
    only: Only = None,
    excluded: Excluded = None,
    header: Headers = None,
    token_env: Token = None,
) -> None:
    """Add a webhook, and print its signing secret."""
    where = {"name": name, "kind": kind, "target": target, "headers": _headers(header, token_env)}
    wants = {"events": events or [], "only": only or [], "excluded": excluded or []}
    new = open_store().post("/webhooks", where | wants)
    note(f"Added {name}." if events else f"Added {name}, for alerts only: `webhook change --on EVENT` adds events.")
    if new["signing_secret"]:
        _show_secret(new["signing_secret"])


@commands.command()
def change(
    name: Name,
    target: Annotated[str | None, typer.Option(metavar="URL", help="A new URL, or new addresses.")] = None,
    events: Events = None,
    only: Only = None,
    excluded: Excluded = None,
    header: Headers = None,
    token_env: Token = None,
) -> None:
    """Replace what you name, and keep the rest."""
    wants = {"events": events or None, "only": only or None, "excluded": excluded or None}
    where = {"target": target, "headers": _headers(header, token_env) or None}
    open_store().request("PATCH", _path(name), where | wants)
    say(f"Changed {name}.")


@commands.command("list")
def list_webhooks(as_json: AsJson = False) -> None:
    """List the webhooks."""
    found = open_store().get("/webhooks")
    if as_json:
        print_json(found)
    elif not found:
        say("There are no webhooks. `tiebreak webhook add` makes one.")
    else:
        print_table(("Name", "Kind", "To", "Events"), [(w["name"], w["kind"], w["address"], _wants(w)) for w in found])


def _wants(webhook: dict[str, Any]) -> str:
    parts = [", ".join(webhook["events"]) or "none"]
    parts += [
        f"{word} {', '.join(webhook[key])}" for key, word in (("only", "only"), ("excluded", "except")) if webhook[key]
    ]
    return "; ".join(parts + (["paused"] if webhook["paused"] else []))


@commands.command()
def events() -> None:
    """List what a webhook can subscribe to."""
    print_table(("Event", "When"), [(e["name"], e["description"]) for e in open_store().get("/webhook-events")])


@commands.command()
def pause(name: Name) -> None:
    """Queue nothing new for it until `resume`."""
    open_store().request("PATCH", _path(name), {"paused": True})
    say(f"Paused {name}.")


@commands.command()
def resume(name: Name) -> None:
    """Send it news again, from now on."""
    open_store().request("PATCH", _path(name), {"paused": False})
    say(f"Resumed {name}.")


@commands.command()
def rotate(name: Name) -> None:
    """Replace its signing secret."""
    _show_secret(open_store().post(f"{_path(name)}/rotate")["signing_secret"])


@commands.command()
def remove(
    name: Name, yes: Annotated[bool, typer.Option("--yes", help="Even if an alert or a rule uses it.")] = False
) -> None:
    """Delete it, with its log."""
    api = open_store()
    ids = [each["id"] for each in api.get("/webhooks") if name in (each["name"], each["id"])]
    if ids and not yes and (found := api.get("/dependents", kind="webhook", id=ids[0])):
        uses = " ".join(f"{each['effect']}: {', '.join(each['names'])}." for each in found)
        raise TiebreakError(f"{name} is in use. {uses} Add --yes to remove it anyway.")
    api.request("DELETE", _path(name))
    say(f"Removed {name}.")


@commands.command()
def log(
    name: Annotated[str | None, typer.Argument(help="Default: every webhook.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only those that were given up.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 20,
    as_json: AsJson = False,
) -> None:
    """Show the newest deliveries."""
    found = open_store().get("/deliveries", limit=limit, webhook=name or None, state="failed" if failed else None)
    if as_json:
        return print_json(found)
    for each in found:
        tried = f"; attempt {len(each['attempts'])}: {each['attempts'][-1]['outcome']}" if each["attempts"] else ""
        say(f"{each['id']}  {each['created_at'][:19].replace('T', ' ')}  {each['event']}")
        say(f"  {each['subject']}")
        say(f"  {each['address']}: {each['state']}{tried}")
    return None if found else say("There are no such deliveries.")


@commands.command()
def test(name: Name) -> None:
    """Send it a test. Exits 1 if that is not accepted."""
    _send_and_watch(f"{_path(name)}/test")


@commands.command()
def redeliver(delivery_id: Annotated[UUID, typer.Argument(metavar="ID")]) -> None:
    """Send a delivery again. Exits 1 if it is not accepted."""
    _send_and_watch(f"/deliveries/{delivery_id}/redeliver")


def _send_and_watch(path: str) -> None:
    api, deadline = open_store(), time.monotonic() + _WAIT_SECONDS
    delivery = queued = api.post(path)
    while delivery["attempts"] == queued["attempts"] and time.monotonic() < deadline:
        time.sleep(0.1)
        delivery = api.get(f"/deliveries/{queued['id']}")
    outcome = "Still queued" if delivery["attempts"] == queued["attempts"] else delivery["attempts"][-1]["outcome"]
    say(f"{delivery['address']}: {outcome}")
    if delivery["state"] == "pending":
        say("The server will keep trying; `tiebreak webhook log` shows how that goes.")
    raise typer.Exit(0 if delivery["state"] == "delivered" else 1)
