"""Assembles everything that a comparison will call. Whatever can be wrong is found here, before any paid call."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from msgspec.structs import replace

from tiebreak.errors import TiebreakError
from tiebreak.gate.evidence import EVIDENCE_KINDS, Kind, Side, SideName
from tiebreak.gate.messages import ComparisonRequest
from tiebreak.llm.spec import family
from tiebreak.runner import conversations, sides, sources
from tiebreak.runner.crew import Crew
from tiebreak.runner.scoring import build_scoring
from tiebreak.runner.sides import Choice
from tiebreak.runner.targets import FileTarget
from tiebreak.runner.workshop import Workshop


@dataclass(frozen=True)
class Job:
    shop: Workshop
    request: ComparisonRequest
    crew: Crew
    files: list[FileTarget]
    suite_folder: Path | None
    """Where the candidate's code is; None if this process may run no commands."""


def assemble(
    shop: Workshop,
    kind: Kind,
    baseline: Choice | None,
    candidate: Choice,
    app_version: str | None = None,
    **request: Any,
) -> Job:
    choices: dict[SideName, Choice] = (
        {"baseline": baseline, "candidate": candidate} if baseline else {"candidate": candidate}
    )
    # Targets load before scorers, which tells the files that produce outputs from those that only score them.
    beside_git = any(choice.git_ref for choice in choices.values())
    ready = {name: sides.make_ready(shop, choice, beside_git) for name, choice in choices.items()}
    targets = {name: each.target for name, each in ready.items() if each.target}
    files = [target for target in targets.values() if isinstance(target, FileTarget)]
    if shop.policy.simulated_user:
        user = conversations.simulated_user(shop, shop.policy.simulated_user)
        targets = {
            name: target if target in files else conversations.converse(target, user, shop.policy.turns)
            for name, target in targets.items()
        }
    scoring = build_scoring(shop)
    described = {
        name: _declared(sides.with_version(shop, each, scoring.files), kind, app_version)
        for name, each in ready.items()
    }

    if kind in EVIDENCE_KINDS and shop.runs_suites:  # only then is the folder the application's
        ref = candidate.git_ref if candidate.git_ref != "HEAD" else None
        described["candidate"] = replace(described["candidate"], branch=sources.git_branch(shop.folder, ref))

    warnings, model = [], described["candidate"].model
    if model and scoring.judge_model and family(scoring.judge_model) == family(model["name"]):
        warnings.append(
            f"The judge and the candidate are both {family(model['name'])} models; judges favour their own kind."
        )
    new_variables = _variables(candidate) - _variables(baseline)
    return Job(
        shop,
        ComparisonRequest(
            id=uuid4(),
            kind=kind,
            release=shop.release,
            policy=shop.policy,
            baseline=described.get("baseline"),
            candidate=described["candidate"],
            versions=scoring.versions,
            judge_prompt=scoring.judge_prompt,
            warnings=tuple(warnings),
            **request,
        ),
        Crew(targets, scoring.scorers, scoring.metrics, scoring.judge, bool(new_variables and baseline)),
        files,
        (ready["candidate"].folder or shop.folder) if shop.runs_suites else None,
    )


def _variables(choice: Choice | None) -> set[tuple[str, str]]:
    prompts = choice.prompts.items() if choice else ()
    return {(name, variable) for name, prompt in prompts for variable in prompt.variables.required}


def _declared(side: Side, kind: Kind, app_version: str | None) -> Side:
    """A URL can serve new code at any time, and an old pass must not be taken for it."""
    if side.kind != "http" or side.version:
        return side
    if app_version:
        return replace(side, version=f"{side.label} {app_version}", app_version=app_version)
    if kind in EVIDENCE_KINDS:
        raise TiebreakError(
            'Evidence must name the version behind a URL. Have it answer a GET with {"version": "…"}, '
            "or pass --app-version."
        )
    return replace(side, version=uuid4().hex)
