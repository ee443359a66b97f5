"""Reads what the user named as a side, and makes it ready to run."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any
from uuid import UUID

from msgspec.structs import replace

from tiebreak.client import prompt_store
from tiebreak.client.api import Api, ServerRefused
from tiebreak.client.prompt import Prompt
from tiebreak.errors import TiebreakError
from tiebreak.gate.evidence import Side
from tiebreak.gate.policy import DEFAULT_SOURCE
from tiebreak.llm.spec import ModelSpec
from tiebreak.runner import checkouts, sources
from tiebreak.runner.crew import Target
from tiebreak.runner.targets import FileTarget, HttpTarget, function_target, model_target
from tiebreak.runner.workshop import Workshop
from tiebreak.templates.references import SHORT_HASH

_FILE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx")


@dataclass(frozen=True)
class Choice:
    """A side as the user named it. With nothing but prompts, it runs the policy's target."""

    prompts: Mapping[str, Prompt] = field(default_factory=dict)
    function: Any = None
    url: str | None = None
    git_ref: str | None = None
    file: Path | None = None
    experiment: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Ready:
    """A side whose code is loaded. Its version waits until it is known which files only score."""

    side: Side
    target: Target | None
    folder: Path | None = None
    elsewhere: frozenset[Path] = frozenset()
    """The project's files outside that folder which the target uses."""


def read_location(api: Api, text: str) -> Choice | None:
    """Read a URL, "git:REF", "experiment:NAME" or a file's name. Anything else is a prompt's reference."""
    scheme, _, rest = text.partition(":")
    if scheme in ("http", "https"):
        return Choice(url=text)
    if scheme == "git":
        return Choice(git_ref=rest)
    if scheme == "experiment":
        return _experiment(api, rest)
    return Choice(file=Path(text)) if text.lower().endswith(_FILE_SUFFIXES) else None


def read_side(api: Api, given: Any) -> Choice:
    """Read an argument of `compare`."""
    if isinstance(given, Prompt):
        return Choice({given.name: given})
    if isinstance(given, PathLike):
        return Choice(file=Path(given))
    if isinstance(given, UUID) or hasattr(given, "reference_dataset_id") or hasattr(given, "experiment_name"):
        return _experiment(api, str(getattr(given, "experiment_name", None) or getattr(given, "id", given)))
    if isinstance(given, list | tuple):
        return Choice({name: prompt for each in given for name, prompt in read_side(api, each).prompts.items()})
    if not isinstance(given, str):
        return Choice(function=given)
    if located := read_location(api, given):
        return located
    try:
        prompt = prompt_store.pull(api, given)
    except TiebreakError as no_prompt:
        with suppress(ServerRefused):
            return _experiment(api, given)
        raise no_prompt from None
    return Choice({prompt.name: prompt})


def _experiment(api: Api, name: str) -> Choice:
    found = api.get("/sessions", name=name)
    with suppress(ValueError):
        found = found or api.get("/sessions", id=str(UUID(name)))
    if not found or not found[0]["reference_dataset_id"]:
        raise ServerRefused(f"There is no experiment named {name!r}.", 404)
    return Choice(experiment=found[0])


def experiment_metadata(choice: Choice) -> dict[str, Any]:
    return dict(((choice.experiment or {}).get("extra") or {}).get("metadata") or {})


def make_ready(shop: Workshop, choice: Choice, beside_git: bool) -> Ready:
    prompts, reference = choice.prompts, shop.policy.target
    label = ", ".join(f"{name}:{prompt.commit[:SHORT_HASH]}" for name, prompt in prompts.items())
    model = next((settings for prompt in prompts.values() if (settings := prompt.model)), None)
    known: dict[str, Any] = {"commits": {name: prompt.commit for name, prompt in prompts.items()}}
    known["model"] = {"provider": model.provider, "name": model.name, "parameters": model.parameters} if model else None
    if choice.experiment:
        key = choice.experiment["id"]
        return Ready(
            Side(kind="experiment", label=choice.experiment["name"], version=key, experiment=UUID(key), **known), None
        )
    if choice.file:
        recorded = FileTarget(choice.file)
        return Ready(Side(kind="file", label=choice.file.name, version=recorded.version), recorded)
    if choice.function is None and (url := choice.url or (reference if _is_url(reference) else None)):
        endpoint = HttpTarget(url, prompts)
        shop.closers.append(endpoint.aclose)
        version = endpoint.version()
        identity = f"{endpoint.label} {version}" if version else ""
        return Ready(
            Side(kind="http", label=label or endpoint.label, version=identity, app_version=version, **known), endpoint
        )
    if choice.function is None and reference is None:
        return _calling_its_model(shop, choice, Side(kind="prompt", label=label, **known))
    if choice.git_ref and reference:
        checkout = checkouts.check_out(choice.git_ref, shop.folder, shop.cleanup)
        side = Side(kind="git", label=f"{label} git:{choice.git_ref}".strip(), git_commit=checkout.commit, **known)
        return Ready(side, _served(shop, checkout, reference, prompts), checkout.folder)
    function = shop.load(reference or "", "The target") if choice.function is None else choice.function
    name = reference if choice.function is None else getattr(function, "__name__", type(function).__name__)
    side = Side(kind="function", label=label or str(name), git_commit=sources.git_commit(shop.folder), **known)
    target = function_target(function, prompts, f"The target {name}")
    if shop.release is None:
        version = sources.code_version(function, sources.files_behind(function))
        return Ready(replace(side, version=version, app_version=version), target)
    if beside_git and reference and choice.function is None:
        # Sharing a process with the runner would slow this side alone, and the same code would block on latency.
        target = _served(shop, checkouts.working_tree(shop.folder), reference, prompts)
    elsewhere = frozenset(file for file in sources.files_behind(function) if not file.is_relative_to(shop.folder))
    return Ready(side, target, shop.folder, elsewhere)


def _served(shop: Workshop, checkout: checkouts.Checkout, reference: str, prompts: Mapping[str, Prompt]) -> Target:
    served = checkouts.serve(checkout, reference, prompts, shop.api, shop.cleanup)
    shop.closers.append(served.aclose)
    return served


def _is_url(reference: str | None) -> bool:
    return bool(reference and reference.startswith(("http://", "https://")))


def _calling_its_model(shop: Workshop, choice: Choice, side: Side) -> Ready:
    if len(choice.prompts) != 1 or choice.git_ref:
        raise TiebreakError("Set a `target`: without one, only a single prompt can be run.")
    (prompt,) = choice.prompts.values()
    if (settings := prompt.model) is None:
        raise TiebreakError(f"There is nothing to run: no `target` is set, and the commit {side.label} names no model.")
    target = model_target(prompt, shop.model(ModelSpec.from_settings(settings, **shop.policy.endpoint)))
    supplied = ("messages",) if shop.policy.simulated_user else ()
    return Ready(
        replace(side, variables=tuple(name for name in prompt.variables.required if name not in supplied)), target
    )


def with_version(shop: Workshop, ready: Ready, scoring_files: set[Path]) -> Side:
    """Hash the side's source. Repairing a file that only scores changes `app_version`, but keeps the outputs good."""
    if ready.folder is None:
        return ready.side
    files = sources.source_files(ready.folder, shop.policy.source)
    scoring = {
        ready.folder / file.relative_to(shop.folder) for file in scoring_files if file.is_relative_to(shop.folder)
    }
    imported = sources.imported_from(shop.policy.target or "", files)
    generating = [file for file in files if file in imported or file not in scoring]
    generating += sorted(ready.elsewhere) if shop.policy.source == DEFAULT_SOURCE else []
    whole, own = (sources.hash_files(each, ready.folder) for each in (files, generating))
    others = sources.other_files(ready.folder, shop.policy.source, files, _commit_of(ready.side), shop.folder)
    return replace(ready.side, app_version=whole, version=own, other_files=others)


def _commit_of(side: Side) -> str | None:
    return side.git_commit if side.kind == "git" else None
