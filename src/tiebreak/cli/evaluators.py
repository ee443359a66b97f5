"""`tiebreak evaluator`: how the evaluators and rules that the server runs are doing."""

from typing import Annotated, Any

import typer

from tiebreak.cli.compare import AsJson
from tiebreak.cli.output import minute, open_store, print_json, print_table, say
from tiebreak.errors import TiebreakError, did_you_mean

commands = typer.Typer(help="See online evaluators and rules, their errors and their spend.", no_args_is_help=True)

RuleName = Annotated[str, typer.Argument(metavar="RULE", help="A rule's name or ID.")]
_CAP = "/platform/evaluators/spend-limit"


@commands.command("list")
def list_evaluators(as_json: AsJson = False) -> None:
    """Show the evaluators, the rules and their state, and this week's spend."""
    api = open_store()
    evaluators = list(api.get_all("/platform/evaluators", "evaluators"))
    rules, spend = api.get("/runs/rules"), api.get(_CAP)
    if as_json:
        print_json({"evaluators": evaluators, "rules": rules, "spend": spend})
        return
    if not (evaluators or rules):
        say("There are no evaluators or rules yet. `tiebreak open` leads to the page that makes them.")
        return
    if evaluators:
        print_table(("Evaluator", "Type", "Version", "Scores", "Weekly cap"), map(_evaluator_row, evaluators))
        say("")
    if rules:
        print_table(("Rule", "On", "Evaluator", "State", "Scored", "Waiting", "Spent"), map(_rule_row, rules))
        say("")
    for rule in filter(_is_failing, rules):
        say(f"{rule['display_name']}, at {minute(rule['last_error_at'])} UTC: {rule['last_error']}")
    _print_spend(spend)


@commands.command()
def errors(rule: RuleName, as_json: AsJson = False) -> None:
    """Show a rule's latest runs that failed, or that a spend cap skipped."""
    path = _rule_path(rule)
    found = [each for state in ("failed", "skipped") for each in open_store().get(f"{path}/logs", state=state)]
    if as_json:
        print_json(found)
    elif found:
        print_table(("UTC", "Run", "Error"), ((minute(each["time"]), each["run_id"], each["error"]) for each in found))
    else:
        say("No run has failed or been skipped.")


@commands.command()
def retry(rule: RuleName) -> None:
    """Try again a rule's runs that failed or were skipped."""
    say(f"Runs to try again: {open_store().post(f'{_rule_path(rule)}/retry')['count']:,}.")


@commands.command()
def cap(dollars: Annotated[str, typer.Argument(help="US dollars a week, or `none`.")]) -> None:
    """Cap what all the workspace's evaluators may spend."""
    _print_spend(open_store().request("PUT", _CAP, {"limit_usd": None if dollars == "none" else dollars}))


def _rule_path(name_or_id: str) -> str:
    rules = open_store().get("/runs/rules")
    found = [each["id"] for each in rules if name_or_id in (each["id"], each["display_name"])]
    if not found:
        names = [each["display_name"] for each in rules]
        raise TiebreakError(f"There is no rule {name_or_id!r}.{did_you_mean(name_or_id, names)}")
    if len(found) > 1:
        raise TiebreakError(f"Several rules are named {name_or_id!r}. Give one of their IDs: {', '.join(found)}.")
    return f"/runs/rules/{found[0]}"


def _is_failing(rule: dict[str, Any]) -> bool:
    return bool(rule["is_enabled"] and rule["is_failing"])


def _evaluator_row(evaluator: dict[str, Any]) -> tuple[object, ...]:
    limit, keys = evaluator["spend_limit"], ", ".join(evaluator["feedback_keys"])
    return evaluator["name"], evaluator["type"], evaluator["version"], keys, limit and _money(limit["limit_usd"])


def _rule_row(rule: dict[str, Any]) -> tuple[object, ...]:
    state = "failing" if _is_failing(rule) else "on" if rule["is_enabled"] else "off"
    figures = (f"{rule['trace_count']:,}", f"{rule['backlog']:,}", _money(rule["spend_usd"]))
    return rule["display_name"], rule["session_name"] or rule["dataset_name"], rule["evaluator_name"], state, *figures


def _money(dollars: float | str) -> str:
    return f"${float(dollars):,.2f}"


def _print_spend(spend: dict[str, Any]) -> None:
    limit = f" of {_money(spend['spend_limit']['limit_usd'])}" if spend["spend_limit"] else ", with no cap"
    skipped = f" Runs skipped by a cap: {spend['skipped_count']:,}." if spend["skipped_count"] else ""
    say(f"Spent this week: {_money(spend['spend_usd'])}{limit}.{skipped}")
