"""`tiebreak alert`: limits on live traffic."""

from typing import Annotated, Any
from urllib.parse import quote

import typer

from tiebreak.cli.compare import AsJson
from tiebreak.cli.output import note, open_store, print_json, print_table, say
from tiebreak.errors import TiebreakError

commands = typer.Typer(
    help="Alert on scores, errors, latency, cost, stopped scoring or tag moves.", no_args_is_help=True
)


@commands.command("set")
def set_alert(
    name: Annotated[str, typer.Argument(help="If it is in use, that alert's limits and webhooks are replaced.")],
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
    replace: Annotated[bool, typer.Option("--replace", help="Even if that alert watches something else.")] = False,
) -> None:
    """Create or replace an alert."""
    scope = {"name": name, "metric": metric, "project": project, "prompt": prompt, "tag": tag, "key": key}
    limits = {"above": above, "below": below, "percentile": percentile, "minutes": minutes, "min_traces": min_traces}
    given = {field: value for field, value in (scope | limits | {"channels": channel}).items() if value is not None}
    api = open_store()
    old = next((each for each in api.get("/alerts") if each["name"] == name), None)
    if old and not replace and not _watches_the_same(old, scope):
        raise TiebreakError(f"The alert {_described(old)} Choose another name, or add --replace.")
    saved = api.request("PUT" if old else "POST", "/alerts", given)
    say(_described(saved))
    if not saved["tells"]:
        note("Nobody is told when it fires. An owner can run `tiebreak webhook add NAME URL --on 'alert:*'`.")


def _watches_the_same(old: dict[str, Any], scope: dict[str, str | None]) -> bool:
    is_same_project = scope["project"] in (old["project"], old["project_name"])
    return is_same_project and all(old[field] == scope[field] for field in ("metric", "prompt", "tag", "key"))


def _described(alert: dict[str, Any]) -> str:
    return f"{alert['name']} watches {alert['subject']}: {alert['condition']}."


@commands.command("list")
def list_alerts(as_json: AsJson = False) -> None:
    """Show the alerts."""
    found = open_store().get("/alerts")
    if as_json:
        print_json(found)
    elif found:
        rows = ((a["name"], a["subject"], a["condition"], ", ".join(a["tells"]) or "nobody") for a in found)
        print_table(("Name", "On", "Fires when", "Tells"), rows)
    else:
        say("There are no alerts yet. `tiebreak alert set` makes one.")


@commands.command()
def delete(name: str) -> None:
    """Delete an alert, and resolve its open incident."""
    open_store().request("DELETE", f"/alerts/{quote(name, safe='')}")
    say(f"Deleted {name}.")
