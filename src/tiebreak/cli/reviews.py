"""`tiebreak review`: what is waiting for people, and links that get them started."""

from typing import Annotated, Any

import typer

from tiebreak.cli.output import lasting_link, open_store, print_table, say
from tiebreak.errors import TiebreakError, did_you_mean

commands = typer.Typer()

QUEUE_HELP = "A queue's name or ID, or a release for its latest queue."


def _queues() -> list[dict[str, Any]]:
    return list(open_store().get_all("/annotation-queues", page_size=1000))


def find_queue(name: str) -> dict[str, Any]:
    every = _queues()
    named = [each for each in every if name in (each["id"], each["name"])]
    if found := named or [each for each in every if (each["metadata"] or {}).get("release") == name]:
        return found[0]
    hint = did_you_mean(name, [each["name"] for each in every])
    raise TiebreakError(
        f"No queue is named {name!r}.{hint} A release's queue opens once `tiebreak compare` meets every other rule."
    )


@commands.command()
def review(
    name: Annotated[str | None, typer.Argument(help=QUEUE_HELP)] = None,
    invite: Annotated[
        str | None, typer.Option(metavar="NAME", help="Make a link for a guest to review this queue.")
    ] = None,
    email: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Where that guest's reminders go.")] = None,
) -> None:
    """Show the queues that are waiting for people, or invite someone to one."""
    api = open_store()
    if (invite and not name) or (email and not invite):
        raise TiebreakError("An invitation takes a queue and a name: `tiebreak review QUEUE --invite NAME`.")
    if name is None:
        _print_waiting([each for each in _queues() if each["total_runs"]])
        return
    queue = find_queue(name)
    path = f"/annotation-queues/{queue['id']}"
    if invite:
        say(lasting_link(api.post(f"{path}/invitations", {"name": invite, "email": email})["url"]))
        return
    say(f"{queue['name']}: {queue['total_runs']} waiting")
    found = api.get(f"{path}/findings") if queue["queue_type"] == "pairwise" else {}
    for line in filter(None, (found.get("rule") and found["rule"]["detail"], found.get("closed_because"))):
        say(f"  {line}")
    page = lasting_link(f"{api.url}/o/{queue['tenant_id']}/queues/{queue['id']}")
    if queue["total_runs"]:
        say(f"Review: {page}/review\nFor someone without an account, add --invite NAME.")
    else:
        say(f"Results: {page}")


def _print_waiting(waiting: list[dict[str, Any]]) -> None:
    if not waiting:
        say("Nothing is waiting for review.")
        return
    print_table(("Queue", "Type", "Waiting", "For"), map(_queue_row, waiting))


def _queue_row(queue: dict[str, Any]) -> tuple[object, ...]:
    reviewers = ", ".join(who["name"] for who in queue["assigned_reviewers"]) or "anyone"
    return queue["name"], queue["queue_type"], queue["total_runs"], reviewers
