"""Builds a policy's checks, scores, metrics and judge, and notes the version of each."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tiebreak.client.prompt import Prompt
from tiebreak.errors import TiebreakError
from tiebreak.gate.evidence import CallUsage
from tiebreak.gate.messages import Example, Run
from tiebreak.gate.policy import Callee
from tiebreak.llm.spec import ModelSpec
from tiebreak.runner import evaluators, sources
from tiebreak.runner.callables import Judge, JudgeChoice, Scored, Scorer, Summarizer
from tiebreak.runner.run_setup import RunSetup
from tiebreak.templates import commit_hash


@dataclass
class Scoring:
    scorers: dict[str, Scorer] = field(default_factory=dict)
    metrics: dict[str, Summarizer] = field(default_factory=dict)
    judge: Judge | None = None
    versions: dict[str, str] = field(default_factory=dict)
    files: set[Path] = field(default_factory=set)
    judge_model: ModelSpec | None = None
    judge_prompt: str | None = None


def build_scoring(setup: RunSetup) -> Scoring:
    built, policy = Scoring(), setup.policy

    def load(callee: Callee, what: str) -> Any:
        if callee.use:
            from tiebreak.checks import from_config

            function = from_config({"use": callee.use} | callee.options)
        else:
            function = setup.load(callee.function or "", f"The {what} {callee.name}")
        files = sources.files_behind(function)
        built.files |= files
        built.versions[callee.name] = sources.code_version(function, files)
        return function

    for callee in policy.checks:
        built.scorers[callee.name] = evaluators.function_scorer(load(callee, "check"), callee.name)
    for callee in policy.scores:
        made = _model_scorer(setup, callee, built) if callee.model or callee.prompt else None
        built.scorers[callee.name] = made or evaluators.function_scorer(load(callee, "score"), callee.name)
    for callee in policy.metrics:
        built.metrics[callee.name] = evaluators.function_summarizer(load(callee, "metric"), callee.name)
    if judge := policy.judge:
        built.judge = (
            evaluators.function_judge(load(judge, "judge"), judge.name)
            if judge.function
            else _model_judge(setup, judge, built)
        )
    return built


def spec_of(callee: Callee) -> ModelSpec:
    return ModelSpec.parse(callee.model or "", **callee.options)


def spec_for_prompt(callee: Callee, prompt: Prompt) -> ModelSpec:
    if callee.model:
        return spec_of(callee)
    if not prompt.model:
        raise TiebreakError(f"The judge's prompt {prompt.name} names no model. Set `model` beside `prompt`.")
    return ModelSpec.from_settings(prompt.model, **callee.options)


def _usage(reply: Any) -> CallUsage:
    return CallUsage(latency=reply.latency, tokens=reply.usage.total_tokens, cost=reply.cost)


def _trajectory(setup: RunSetup, example: Example, run: Run) -> str | None:
    from tiebreak.judges.trajectory import summarize_trajectory

    return summarize_trajectory(evaluators.sdk_run(example, run)) if setup.policy.show_trajectories else None


def _model_judge(setup: RunSetup, callee: Callee, built: Scoring) -> Judge:
    from tiebreak.judges.pairwise import PairwiseJudge, pairwise_manifest

    if callee.prompt:
        prompt = setup.backend.pull_prompt(callee.prompt)
        spec = spec_for_prompt(callee, prompt)
        judge = PairwiseJudge(prompt.manifest, setup.model(spec))
        built.versions[callee.name], built.judge_prompt = prompt.commit, f"{prompt.name}:{prompt.commit}"
    else:
        spec = spec_of(callee)
        manifest = pairwise_manifest(spec, callee.criteria)
        judge, name = PairwiseJudge(manifest, setup.model(spec)), f"{setup.release or 'pairwise'}-judge"
        built.judge_prompt = f"{name}:{setup.backend.push_prompt(name, manifest, 'The built-in judge')}"
        # Not the commit's hash, which depends on its parent: anyone's push would then force a second judging.
        built.versions[callee.name] = commit_hash(None, manifest)
    built.judge_model = spec

    async def decide(example: Example, first: Run, second: Run) -> JudgeChoice:
        steps = [_trajectory(setup, example, run) for run in (first, second)]
        reply = await judge.compare(example.inputs, first.outputs, second.outputs, example.outputs, steps)
        return JudgeChoice(reply.choice, reply.reason, reply.raw, _usage(reply))

    return decide


def _model_scorer(setup: RunSetup, callee: Callee, built: Scoring) -> Scorer:
    from tiebreak.judges.absolute import AbsoluteJudge, absolute_manifest

    if callee.prompt:
        prompt = setup.backend.pull_prompt(callee.prompt)
        spec, manifest = spec_for_prompt(callee, prompt), prompt.manifest
    else:
        spec = spec_of(callee)
        manifest = absolute_manifest(spec, callee.criteria)
    judge, built.versions[callee.name] = AbsoluteJudge(manifest, setup.model(spec)), commit_hash(None, manifest)

    async def score(example: Example, run: Run) -> Scored:
        reply = await judge.score(example.inputs, run.outputs, example.outputs, _trajectory(setup, example, run))
        return Scored(reply.score, reply.reason, _usage(reply))

    return score
