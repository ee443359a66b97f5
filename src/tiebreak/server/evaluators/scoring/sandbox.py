"""Runs users' code in Monty: a Python interpreter in a process of its own, with no files, network or environment."""

import ast
import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tiebreak.judges.questions import MOST_KEYS, NamedScore
from tiebreak.server.context import Server
from tiebreak.server.evaluators.definitions import CodeEvaluator
from tiebreak.server.evaluators.scoring.results import FailureKind, Unscorable
from tiebreak.server.evaluators.scoring.subjects import Subject, add_steps
from tiebreak.server.feedback import LARGEST_SCORE

if TYPE_CHECKING:
    from pydantic_monty import Monty

SECONDS = 2
_LONGEST_WAIT = 15
MEMORY = 128 * 2**20
_LONGEST_KEY = 400
_LONGEST_TEXT = 10_000
_LONGEST_ERROR = 500
_TOO_SLOW = f"The code ran for more than {SECONDS} seconds, and was stopped."
_CRASHED = "The sandbox crashed."
_CALL = "from json import loads as _loads\nperform_eval(*_loads(_arguments))"


def check_code(definition: CodeEvaluator) -> None:
    """Raise `Unscorable` unless the code loads in the sandbox and defines `perform_eval`."""
    _parameters(definition.code)
    with _interpreter() as pool:
        _run(pool, definition.code, "None", b"")


@contextmanager
def sandboxed(server: Server, definition: CodeEvaluator, key: str) -> Iterator[Callable[[Subject], list[NamedScore]]]:
    """Yield a function that scores one subject, from a fresh state each time. A lone score goes under `key`."""
    count = _parameters(definition.code)

    def score(subject: Subject) -> list[NamedScore]:
        if "child_runs" in definition.code:
            with server.db.read() as conn:
                add_steps(conn, subject)
        view = definition.code_evaluator_input or ("thread" if subject.turns else "run")
        arguments = [subject.root(view), subject.as_example()][:count]
        # Its strings cannot hold lone surrogates. One piece of JSON crosses over twice as fast as the objects.
        written = json.dumps(arguments, ensure_ascii=False).encode(errors="replace")
        return _scores(_run(pool, definition.code, _CALL, written), key)

    with _interpreter() as pool:
        yield score


def _interpreter() -> "Monty":
    from pydantic_monty import Monty

    # Processor time where it can be measured, so that a busy machine does not fail sound code. The pool's timeout is
    # for what never reaches the interpreter's own check, such as one huge arithmetic operation.
    if sys.platform == "linux":
        return Monty(max_processes=1, execution_clock="cpu", request_timeout=_LONGEST_WAIT)
    return Monty(max_processes=1, request_timeout=SECONDS + 3)


def _parameters(code: str) -> int:
    try:
        module = ast.parse(code)
    except SyntaxError as error:
        raise Unscorable(f"Line {error.lineno}: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError):
        raise Unscorable("The code cannot be parsed.") from None
    for node in reversed(module.body):
        if isinstance(node, ast.FunctionDef) and node.name == "perform_eval":
            count = len(node.args.posonlyargs + node.args.args)
            if 1 <= count <= 2 + len(node.args.defaults):
                return min(count, 2)
    raise Unscorable("The code must define perform_eval(run) or perform_eval(run, example).")


def _run(pool: "Monty", code: str, call: str, arguments: bytes) -> Any:
    import pydantic_monty as monty

    limits = monty.ResourceLimits(max_feed_duration_secs=SECONDS, max_total_sleep_secs=SECONDS, max_memory=MEMORY)
    too_slow = Unscorable(_TOO_SLOW, FailureKind.TOO_SLOW, _TOO_SLOW)
    try:
        with pool.checkout(limits=limits) as session:
            return session.feed_run(f"{code}\n{call}", inputs={"_arguments": arguments}, print_callback=lambda *_: None)
    except monty.MontyCrashedError as error:
        raise (too_slow if error.timed_out else Unscorable(_CRASHED, FailureKind.TRANSIENT, _CRASHED)) from None
    except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
        if isinstance(error.exception(), TimeoutError):
            raise too_slow from None
        place = "".join(f"Line {frame.line}: " for frame in error.traceback()[-1:])
        summary = f"{place}The code raised {type(error.exception()).__name__}."
        raise Unscorable(f"{place}{error}"[:_LONGEST_ERROR], summary=summary) from None
    except monty.MontyError as error:
        raise Unscorable(str(error)[:_LONGEST_ERROR]) from None


def _scores(returned: Any, default_key: str) -> list[NamedScore]:
    """Read `{"name": score, …}`, the SDK's `{"key": …, "score": …}`, or a lone score."""
    if isinstance(returned, int | float | str):
        returned = {default_key: returned}
    if not isinstance(returned, dict):
        raise Unscorable(f"perform_eval must return a dict of scores, not {type(returned).__name__}.")
    comment = returned.pop("comment", None)
    if isinstance(returned.get("key"), str) and returned.keys() <= {"key", "score", "value"}:
        returned = {returned["key"]: returned.get("value") if returned.get("score") is None else returned["score"]}
    if len(returned) > MOST_KEYS:
        raise Unscorable(f"perform_eval may return at most {MOST_KEYS} scores.")
    said = None if comment is None else str(comment)[:_LONGEST_TEXT]
    return [_score(key, given, said) for key, given in returned.items() if given is not None]


def _score(key: Any, given: Any, comment: str | None) -> NamedScore:
    if not isinstance(key, str) or not 0 < len(key) <= _LONGEST_KEY:
        raise Unscorable(f"The keys that perform_eval returns must be text of 1 to {_LONGEST_KEY} characters.")
    if isinstance(given, int | float) and abs(given) <= LARGEST_SCORE and math.isfinite(given):
        return NamedScore(key, float(given), None, comment)
    if isinstance(given, str) and len(given) <= _LONGEST_TEXT:
        return NamedScore(key, None, given, comment)
    raise Unscorable(f"The score {key!r} must be a finite number, true, false or a short text.")
