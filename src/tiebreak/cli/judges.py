"""`tiebreak judge`: make a model judge agree better with people."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from tiebreak.cli.compare import AsJson
from tiebreak.cli.output import note, open_store, print_json, print_table, say
from tiebreak.cli.reviews import QUEUE_HELP, find_queue
from tiebreak.errors import TiebreakError

commands = typer.Typer(help="Make a model judge agree better with people.", no_args_is_help=True)

Queue = Annotated[str, typer.Argument(help=QUEUE_HELP)]
Key = Annotated[str | None, typer.Option(help="For a queue of single runs: the rubric's key. Default: its only one.")]
_SHOWN = 300


def _verdicts(queue: dict[str, Any], **query: Any) -> Iterator[dict[str, Any]]:
    return open_store().get_all(f"/annotation-queues/{queue['id']}/verdicts", "items", 200, **query)


@commands.command()
def create(
    name: Annotated[str, typer.Argument(help="The prompt to commit it to.")],
    model: Annotated[str, typer.Option(metavar="PROVIDER:NAME")],
    criterion: Annotated[list[str] | None, typer.Option(help="Repeat it; the most important comes first.")] = None,
    absolute: Annotated[bool, typer.Option("--absolute", help="Score one answer instead of comparing two.")] = False,
) -> None:
    """Commit the built-in judge as a prompt, and print its reference."""
    from tiebreak.client import prompt_store
    from tiebreak.judges.absolute import absolute_manifest
    from tiebreak.judges.pairwise import pairwise_manifest

    manifest = (absolute_manifest if absolute else pairwise_manifest)(model, criterion or [])
    say(f"{name}:{prompt_store.push(open_store(), name, manifest, 'The built-in judge').commit[:8]}")


@commands.command()
def disagreements(
    queue: Queue,
    everything: Annotated[bool, typer.Option("--all", help="Also the verdicts that the judge shares.")] = False,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Read where people and the judge differ. For single runs, read people's scores."""
    from tiebreak.judges.inputs import as_text, unwrapped

    found = [each for each in _verdicts(find_queue(queue), key=key) if everything or each.get("disagrees", True)]
    if as_json:
        print_json(found)
        return
    for each in found:
        judged = f"; the judge: {' and '.join(dict.fromkeys(each['judge']))}" if each.get("judge") else ""
        say(f"{each['id']}  people: {each.get('verdict', each.get('score'))}{judged}")
        parts = [(name, each.get(name)) for name in ("inputs", "outputs", "baseline", "candidate", "comment")]
        parts += [("judge", each.get("judge_reason"))]
        parts += [
            (f"{label['reviewer']} (A was the {label['shown_left']})", label["comment"])
            for label in each.get("labels", ())
        ]
        for name, value in parts:
            if text := " ".join(as_text(*unwrapped(value)).split()):
                say(f"  {name}: {text[:_SHOWN]}{'…' if len(text) > _SHOWN else ''}")
        say()
    note(
        "Pass the clearest IDs to `tiebreak judge teach`."
        if found
        else "None. A release's are shown once its review has ended."
    )


@commands.command()
def teach(
    queue: Queue,
    ids: Annotated[list[str], typer.Argument(help="From `tiebreak judge disagreements`.")],
    judge: Annotated[str | None, typer.Option(metavar="NAME:REF", help="Default: the queue's own judge.")] = None,
    key: Key = None,
) -> None:
    """Commit a judge that has these verdicts as worked examples, and print its reference."""
    path = f"/annotation-queues/{find_queue(queue)['id']}/judge-commits"
    say(open_store().post(path, {"ids": ids, "judge": judge, "key": key})["judge"])
    note("Set it beside the old one with `tiebreak judge score`.")


@commands.command()
def score(
    queue: Queue,
    judge: Annotated[str, typer.Argument(metavar="NAME:REF", help="The new judge.")],
    against: Annotated[str | None, typer.Option(metavar="NAME:REF", help="Default: the commit before it.")] = None,
    key: Key = None,
    model: Annotated[str | None, typer.Option(metavar="PROVIDER:NAME", help="Default: each commit's own.")] = None,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="An OpenAI-compatible server.")] = None,
    api_key_env: Annotated[str | None, typer.Option(metavar="VARIABLE", help="Holds the key for --base-url.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="Calls at once.")] = 8,
) -> None:
    """Score a judge and the one before it on people's verdicts that neither was shown. Calls the model."""
    import asyncio

    from tiebreak.client import prompt_store
    from tiebreak.gate.findings import plural, show_p
    from tiebreak.gate.policy import ScorerSpec
    from tiebreak.gate.statistics.significance import sign_flip_p
    from tiebreak.runner.judge_trials import try_judge

    api = open_store()
    found, new = find_queue(queue), prompt_store.pull(api, judge)
    parent = api.get(f"/commits/-/{new.name}/{new.commit}")["parent_commit_hash"]
    against = against or (parent and f"{new.name}:{parent}")
    prompts = [prompt_store.pull(api, against), new] if against else [new]
    names = [f"{each.name}:{each.commit[:8]}" for each in prompts]
    # Pairs that were picked for diagnosis have no weight, and those with an error never reach a judge.
    unseen = [each for each in _verdicts(found, key=key, unseen_by=names) if each["weight"]]
    if not (unseen := [each for each in unseen if None not in (each.get("baseline", ""), each.get("candidate", ""))]):
        raise TiebreakError(f"The queue {found['name']!r} has no finished verdict that is new to the judge.")
    options = {name: value for name, value in {"base_url": base_url, "api_key_env": api_key_env}.items() if value}
    callee = ScorerSpec(name="judge", model=model, options=options)
    trials = [asyncio.run(try_judge(prompt, callee, unseen, concurrency)) for prompt in prompts]
    say(f"On {plural(len(unseen), 'verdict')} that no judge here was shown:")
    rows = []
    for name, trial in zip(names, trials, strict=True):
        kappa = trial.agreement.kappa if trial.agreement else None
        rows.append((name, trial.agreement, _figure(kappa), _figure(trial.mean_error), trial.unanswered))
    print_table(("Judge", "Agreement", "Kappa", "Mean error", "Unanswered"), rows)
    if against:
        gains = [round(2 * (after - before)) for before, after in zip(trials[0].right, trials[1].right, strict=True)]
        better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
        say(f"The new judge is better on {better} and worse on {worse} ({show_p(sign_flip_p(gains))}).")
    if any(trial.unanswered * 2 > len(unseen) for trial in trials):
        raise TiebreakError("The model left too much unanswered for this to go on the judge's record.")
    for name, trial in zip(names, trials, strict=True):
        api.post(f"/annotation-queues/{found['id']}/judge-scores", {"judge": name, "agreement": trial.agreement})
    say(f'To use it, write {{prompt = "{names[-1]}"}} in tiebreak.toml, and run `tiebreak policy apply`.')


@commands.command()
def records(
    dataset: Annotated[str | None, typer.Argument(help="Default: every dataset.")] = None, as_json: AsJson = False
) -> None:
    """Show how each version of a judge has done against people."""
    import msgspec

    from tiebreak.gate.statistics.agreement import Agreement

    found = [each for each in open_store().get("/judge-records") if dataset in (None, each["dataset"])]
    if as_json:
        print_json(found)
        return
    rows = []
    for each in found:
        agreement = each["agreement"] and msgspec.convert(each["agreement"], Agreement)
        result = {True: "passed", False: "not passed", None: "scored"}[each["passed"]]
        figures = (agreement, _figure(agreement.kappa), agreement.pairs) if agreement else ("-", "-", "-")
        judge = f"{each['judge']}:{each['version'][:8]}"
        rows.append((judge, each["dataset"], *figures, result, each["created_at"][:10]))
    print_table(("Judge", "Dataset", "Agreement", "Kappa", "Labels", "Result", "Date"), rows)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
