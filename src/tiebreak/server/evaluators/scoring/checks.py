"""Ready-made checks as evaluators: what a run gives them, and the form that edits their arguments."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec.inspect as types

from tiebreak import jsoncodec
from tiebreak.checks.factory import READY_MADE, CannotCheck
from tiebreak.checks.timed import CheckTooSlow, TimedCheck
from tiebreak.errors import TiebreakError
from tiebreak.judges.questions import NamedScore
from tiebreak.server.context import Server
from tiebreak.server.evaluators.definitions import LONGEST_TEXT, CheckEvaluator
from tiebreak.server.evaluators.scoring.results import FailureKind, Unscorable
from tiebreak.server.evaluators.scoring.subjects import Subject, add_steps
from tiebreak.server.traces import Run

_LONGEST_KEY = 400
_LONGEST_COMMENT = 10_000
_NO_REFERENCE = "{} needs a reference output, and the run has none. Use it in a rule on a dataset whose examples do."
_UNFINISHED = "A step of the run has not finished, so the check cannot see them all."
_LABELS = {"key": "Output key", "name": "Feedback key"}
_HINTS = {
    "key": "The one field of the outputs to check. Leave it empty for the whole answer.",
    "reference_key": "The one field of the reference output to compare with.",
    "name": "Leave it empty to name it after the check and its arguments.",
}


def validate(definition: CheckEvaluator) -> str:
    """Return its feedback key, or raise `TiebreakError`."""
    if len(jsoncodec.dumps(table := definition.model_dump())) > LONGEST_TEXT:
        raise TiebreakError(f"A check's arguments may take at most {LONGEST_TEXT:,} bytes.")
    if len(key := TimedCheck(table).name) > _LONGEST_KEY:
        raise TiebreakError("The check's own name is too long for a feedback key. Give it a `name`.")
    return key


def check_scorer(server: Server, definition: CheckEvaluator) -> Callable[[Subject], list[NamedScore]]:
    check = TimedCheck(definition.model_dump())

    def check_run(subject: Subject, run: Run) -> dict[str, Any]:
        reference = subject.example and subject.example.outputs
        if "reference_outputs" in check.parameters and not reference:
            raise Unscorable(problem := _NO_REFERENCE.format(definition.use), summary=problem)
        try:
            return check(run.inputs, run.outputs or {}, reference, subject.with_steps(run))
        except CheckTooSlow as error:
            raise Unscorable(str(error), FailureKind.TOO_SLOW, str(error)) from None
        except ChildProcessError:
            raise Unscorable(problem := "The check's process crashed.", FailureKind.TRANSIENT, problem) from None
        except CannotCheck as error:  # which may quote the run
            raise Unscorable(str(error), summary=f"{definition.use} could not check a run.") from None

    def score(subject: Subject) -> list[NamedScore]:
        """A thread passes only if each of its turns does."""
        if check.reads_steps:
            with server.db.read() as conn:
                add_steps(conn, subject)
            if any(step.end_time is None for steps in subject.children.values() for step in steps):
                raise Unscorable(_UNFINISHED, FailureKind.TRANSIENT, _UNFINISHED)
        for run in subject.turns or [subject.run]:
            if not (result := check_run(subject, run))["score"]:
                break
        return [NamedScore(check.name, float(result["score"]), None, result["comment"][:_LONGEST_COMMENT])]

    return score


@dataclass
class CheckFormField:
    name: str
    label: str
    required: bool
    value: Any
    hint: str
    control: str = "json"
    """Or checkbox, select, list, or the type of an input."""
    options: list[tuple[str, str]] = field(default_factory=list)


def form_for(table: dict[str, Any]) -> dict[str, Any]:
    factory = READY_MADE[table["use"]]
    parameters = inspect.signature(factory).parameters
    return {
        "gist": (factory.__doc__ or "").replace("`", ""),
        "needs_reference": "reference_key" in parameters,
        "arguments": [_form_field(each, table.get(name)) for name, each in parameters.items()],
    }


def _form_field(parameter: inspect.Parameter, value: Any) -> CheckFormField:
    name, required = parameter.name, parameter.default is parameter.empty
    value = parameter.default if value is None and not required else value
    label = _LABELS.get(name, name.replace("_", " ").capitalize())
    made = CheckFormField(name, label, required, value, _HINTS.get(name, ""))
    declared = types.type_info(parameter.annotation)
    match [each for each in getattr(declared, "types", [declared]) if not isinstance(each, types.NoneType)]:
        case [types.BoolType()]:
            made.control = "checkbox"
        case [types.IntType() | types.FloatType()]:
            made.control = "number"
        case [types.LiteralType(values=values)]:
            made.control, made.options = "select", [(str(each), str(each)) for each in values]
        case [types.StrType()] if not value or value.isprintable():
            made.control = "text"
        case [types.StrType(), types.ListType()]:
            words = [value] if isinstance(value, str) else value or []
            if all(each.isprintable() and "," not in each and each == each.strip() for each in words):
                made.control, made.value, made.hint = "list", ", ".join(words), "Separate several with commas."
    return made
