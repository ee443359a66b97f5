"""`tiebreak alert`: limits on live traffic."""

from typing import Annotated
from urllib.parse import quote

import typer

from tiebreak.cli.compare import AsJson
from tiebreak.cli.output import open_store, print_json, print_table, say

commands = typer.Typer(
    help="Alert on scores, errors, latency, cost, stopped scoring or tag moves.", no_args_is_help=True
)


@commands.command("set")
def set_alert(
    name: Annotated[str, typer.Argument(help="An alert of this name is replaced.")],
    metric: Annotated[str, typer.Argument(help="score, error_rate, latency, cost, scoring_stopped or tag_move.")],
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Count this project's traces.")] = None,
    prompt: Annotated[str | None, typer.Option(metavar="NAME", help="Count the traces that used this prompt.")] = None,
    tag: Annotated[str | None, typer.Option("--tag", metavar="TAG", help="Only those served under this tag.")] = None,
    key: Annotated[str | None, typer.Option("--key", metavar="KEY", help="The feedback key of a score.")] = None,
    above: Annotated[float | None, typer.Option(metavar="N", help="A score, a share, seconds or dollars.")] = None,
    below: Annotated[float | None, typer.Option(metavar="N", help="For a score.")] = None,
    percentile: Annotated[int | None, typer.Option(metavar="N", help="Of latency: 50, 95 (default) or 99.")] = None,
    minutes: Annotated[int | None, typer.Option(metavar="N", help="The window. Default: 15.")] = None,
    min_traces: Annotated[int | None, typer.Option(metavar="N", help="The fewest to judge by. Default: 20.")] = None,
    channel: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A webhook to tell. Default: those subscribed to alerts.")
    ] = None,
) -> None:
    """Create or replace an alert."""
    scope = {"name": name, "metric": metric, "project": project, "prompt": prompt, "tag": tag, "key": key}
    limits = {"above": above, "below": below, "percentile": percentile, "minutes": minutes, "min_traces": min_traces}
    given = {field: value for field, value in (scope | limits | {"channels": channel}).items() if value is not None}
    saved = open_store().post("/alerts", given)
    say(f"{saved['name']} watches {saved['subject']}: {saved['condition']}.")


@commands.command("list")
def list_alerts(as_json: AsJson = False) -> None:
    """Show the alerts."""
    found = open_store().get("/alerts")
    if as_json:
        print_json(found)
    elif found:
        print_table(
            ("Name", "On", "Fires when"), ((each["name"], each["subject"], each["condition"]) for each in found)
        )
    else:
        say("There are no alerts yet. `tiebreak alert set` makes one.")


@commands.command()
def delete(name: str) -> None:
    """Delete an alert, and resolve its open incident."""
    open_store().request("DELETE", f"/alerts/{quote(name, safe='')}")
    say(f"Deleted {name}.")
