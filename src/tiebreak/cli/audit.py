"""`tiebreak audit`: read and export the audit log."""

import json
from typing import Annotated

import typer

from tiebreak.cli.output import open_store, print_export, print_table

commands = typer.Typer(help="Read and export the audit log.", no_args_is_help=True)

Action = Annotated[str | None, typer.Option(help="Such as key.create, or key for all of that kind.")]
Actor = Annotated[str | None, typer.Option(help="A part of a name or email.")]
Subject = Annotated[str | None, typer.Option(help="A part of what was acted on.")]
Moment = Annotated[str | None, typer.Option(metavar="TIME", help="A date or an ISO time, in UTC.")]


def _given(**filters: str | int | None) -> dict[str, str | int]:
    return {name: value for name, value in filters.items() if value}


@commands.command("list")
def list_entries(
    action: Action = None,
    actor: Actor = None,
    subject: Subject = None,
    since: Moment = None,
    until: Moment = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many to show.")] = 30,
) -> None:
    """Show the newest entries."""
    filters = _given(action=action, actor=actor, subject=subject, since=since, until=until, limit=limit)
    rows = [
        (each["created_at"][:19], each["actor"], each["action"], each["subject"], json.dumps(each["details"]))
        for each in open_store().get("/audit", **filters)
    ]
    print_table(("Time (UTC)", "Who", "Action", "Subject", "Details"), rows)


@commands.command()
def export(
    action: Action = None,
    actor: Actor = None,
    subject: Subject = None,
    since: Moment = None,
    until: Moment = None,
    format: Annotated[str, typer.Option(help="csv or jsonl.")] = "csv",
) -> None:
    """Print every matching entry, newest first."""
    filters = _given(action=action, actor=actor, subject=subject, since=since, until=until, format=format)
    print_export(open_store().send("GET", "/audit/export", params=filters).content, format)
