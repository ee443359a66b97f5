"""Code evaluators: what they may do, and what they may return."""

import pytest

from support.online import answered
from support.runs import new_run, send


def tried(online, body, **run):
    send(online.ws, answered(**run))
    code = "def perform_eval(run):\n" + "".join(f"    {line}\n" for line in body.splitlines())
    on = {"session_id": online.project_id, "filter": "is_root:true"}
    fields = {"name": "mine", "code_evaluator": {"code": code}, "on": on, "count": 1}
    (result,) = online.api.post("/platform/evaluators/test", fields)["results"]
    return result["error"] or {each["key"]: each["value"] or each["score"] for each in result["scores"]}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return {'a': True, 'b': 0.5, 'c': 'label', 'd': None}", {"a": 1, "b": 0.5, "c": "label"}),
        ("return {'key': 'a', 'score': 0, 'comment': 'why'}", {"a": 0}),
        ("return False", {"mine": 0}),
        ("import re, json\nprint('hi')\nreturn {'n': len(re.findall('e', json.dumps(run['outputs'])))}", {"n": 2}),
        ("return [1]", "perform_eval must return a dict of scores, not list."),
        ("return {'a': float('nan')}", "The score 'a' must be a finite number, true, false or a short text."),
        ("return {'a': 10 ** 400}", "The score 'a' must be a finite number, true, false or a short text."),
        ("return {1: 1}", "The keys that perform_eval returns must be text of 1 to 400 characters."),
        ("x = 1\nreturn run['nothing']", "Line 3: KeyError: nothing"),
    ],
)
def test_what_code_returns(online, body, expected):
    assert tried(online, body) == expected


def test_code_sees_big_integers_awkward_text_and_the_steps(online):
    root = answered([10**30, "a\ud800\0"], start=5)
    send(online.ws, root, new_run("inner", root))
    body = "n, text = run['outputs']['answer']\n"
    body += "return {'n': n == 10**30, 'text': len(text), 'step': run['child_runs'][0]['name']}"
    assert tried(online, body) == {"n": 1, "text": 3, "step": "inner"}


def test_code_has_no_files_environment_or_network(online, tmp_path, monkeypatch):
    (file := tmp_path / "note.txt").write_text("private")
    monkeypatch.setenv("A_SETTING", "private")
    for body, error in [
        (f"return open({str(file)!r}).read()", "PermissionError"),
        (f"open({str(file)!r}, 'w').write('x')", "PermissionError"),
        ("import os\nreturn os.environ['A_SETTING']", "not supported"),
        ("import socket", "Error"),
    ]:
        assert error in tried(online, body)
    assert file.read_text() == "private"


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("return len('x' * 10**9)", "MemoryError"),
        ("return perform_eval(run)", "RecursionError"),
        ("import time\ntime.sleep(100)", "more than 2 seconds"),
    ],
)
def test_code_is_stopped_at_its_limits(online, body, error):
    assert error in tried(online, body)


def test_nothing_is_kept_from_one_run_to_the_next(online):
    online.rule(online.code("seen = []\ndef perform_eval(run):\n    seen.append(1)\n    return {'seen': len(seen)}"))
    send(online.ws, answered(), answered())
    assert list(online.scores("seen").values()) == [1, 1]
