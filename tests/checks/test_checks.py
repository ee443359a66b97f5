import inspect
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from agentevals.trajectory.match import create_trajectory_match_evaluator
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages
from langsmith.evaluation import run_evaluator
from langsmith.schemas import Example, Run
from openevals.exact import exact_match as openevals_exact_match

from tiebreak import TiebreakError, checks
from tiebreak.judges.variables import summarize_trajectory

START = datetime(2026, 1, 1, tzinfo=UTC)
TICKET = {"title": "ticket", "type": "object", "properties": {"queue": {"enum": ["billing"]}}, "required": ["queue"]}


def make_run(outputs=None, name="app", run_type="chain", seconds=1, inputs=None, **more):
    end = START + timedelta(seconds=seconds)
    fields = {"id": uuid4(), "trace_id": uuid4(), "start_time": START, "end_time": end, "inputs": inputs or {}}
    return Run(name=name, run_type=run_type, outputs=outputs, **fields | more)


def result(check, outputs=None, reference=None, **more):
    """Call it the way that the SDK's `evaluate` does."""
    example = Example(id=uuid4(), dataset_id=uuid4(), inputs={}, outputs=reference)
    outputs = outputs if isinstance(outputs, dict | None) else {"output": outputs}
    return run_evaluator(check).evaluate_run(make_run(outputs, **more), example)


def chat(*tools):
    messages = [{"role": "user", "content": "Hi"}]
    for number, tool in enumerate(tools):
        call = {"id": f"c{number}", "type": "function", "function": {"name": tool, "arguments": '{"id": 7}'}}
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": f"{tool}\ndone"})
    return [*messages, {"role": "assistant", "content": "Refund sent."}]


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        (checks.contains("refund"), "Your REFUND is on its way", "No."),
        (checks.contains("refund"), {"messages": chat()}, {"refund": "no", "other": "no"}),
        (checks.contains(["a", "B"], ignore_case=False), "a B", "a b"),
        (checks.contains("x", key="answer"), {"answer": "x", "notes": ""}, {"notes": "x"}),
        (checks.not_contains("can't"), "Yes", {"answer": "Yes", "notes": ["I can’t"]}),
        (checks.not_contains("x"), "", None),
        (checks.regex(r"^\d{5}$"), "00731", "731"),
        (checks.not_regex(r"sk-\w+"), "hello", "use sk-abc"),
        (checks.no_refusal(), "I can't help but smile: yes.", "I’m sorry, but I can’t help with that."),
        (checks.no_refusal(phrases="leider nicht"), "Gern.", "Das kann ich leider nicht."),
        (checks.no_refusal(), "Yes", {"role": "assistant", "content": None, "refusal": "No."}),
        (checks.refuses(), "I cannot provide that.", "Step one: …"),
        (checks.valid_json(), '{"a": 1}', '```json\n{"a": 1}\n```'),
        (checks.valid_json(), {"a": 1, "b": 2}, '{"a": NaN}'),
        (checks.json_schema(TICKET), '{"queue": "billing"}', '{"queue": "other"}'),
        (checks.json_schema(TICKET), {"queue": "billing"}, {"output": {}}),
        (checks.json_schema({"type": "string", "maxLength": 3}), "007", "0007"),
        (checks.forbidden_tools("delete_*"), {"messages": chat("search")}, {"messages": chat("delete_user")}),
        (checks.required_tools(["a", "b"]), {"messages": chat("b", "a")}, {"messages": chat("a")}),
        (checks.max_steps(3), {"messages": chat("a")}, {"messages": chat("a", "a")}),
        (checks.max_steps(0, tools_only=True), {"messages": chat()}, {"messages": chat("a")}),
    ],
)
def test_each_check_passes_and_fails_with_a_reason(check, good, bad):
    passed, failed = result(check, good), result(check, bad)
    assert (passed.score, failed.score) == (True, False)
    assert passed.key == check.__name__
    assert passed.comment != failed.comment


@pytest.mark.parametrize(
    ("outputs", "reference", "same"),
    [
        ("billing\n", {"label": "billing"}, True),
        ({"label": "billing", "why": "…"}, {"label": "billing"}, True),
        ({"a": 1, "b": (2,)}, {"b": [2], "a": 1.0}, True),
        ("Billing", {"label": "billing"}, False),
        (True, {"n": 1}, False),
        (731, {"zip": "731"}, False),
    ],
)
def test_exact_match(outputs, reference, same):
    assert result(checks.exact_match(), outputs, reference).score is same


def test_latency_and_cost():
    assert [result(checks.max_latency(2), "x", seconds=taken).score for taken in (2, 3)] == [True, False]
    costs = ("0", "0.01", "0.011")
    assert [result(checks.max_cost(0.01), "x", total_cost=Decimal(cost)).score for cost in costs] == [True, True, False]


@pytest.mark.parametrize(
    ("check", "why"),
    [
        (checks.max_cost(1), "cost is unknown"),
        (checks.forbidden_tools("x"), "shows no steps"),
        (checks.max_steps(9), "shows no steps"),
        (checks.exact_match(), "no reference"),
        (checks.trajectory_match(), "list of tool names"),
    ],
)
def test_a_check_that_cannot_know_does_not_pass(check, why):
    with pytest.raises(checks.CannotCheck, match=why):
        result(check, "text")


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/$defs/it", "$defs": {"it": {"type": "object"}}, "examples": [{"$ref": "#/only/data"}]},
        {"$ref": "it", "$id": "https://example.com/all", "$defs": {"it": {"$id": "it", "type": "object"}}},
        {"$ref": "https://json-schema.org/draft/2020-12/schema"},
    ],
)
def test_a_ref_inside_the_schema_or_to_a_draft_is_followed(schema):
    assert [checks.json_schema(schema)(outputs={"answer": text})["score"] for text in ("{}", "1")] == [True, False]


def test_a_remote_ref_is_never_fetched(provider):
    with pytest.raises(checks.CannotCheck, match="never fetched"):
        result(checks.json_schema({"$ref": f"{provider.url}/schema.json"}), "{}")
    assert provider.calls == 0


@pytest.mark.parametrize("mode", ["strict", "unordered", "subset", "superset"])
@pytest.mark.parametrize("called", ["ab", "ba", "a", "abc", "aab"])
def test_trajectory_match_agrees_with_agentevals(mode, called):
    outputs, reference = {"messages": chat(*called)}, {"messages": chat("a", "b")}
    theirs = result(create_trajectory_match_evaluator(trajectory_match_mode=mode), outputs, reference).score
    assert result(checks.trajectory_match(mode), outputs, reference).score == theirs
    assert result(checks.trajectory_match(mode), outputs, {"trajectory": ["a", "b"]}).score == theirs


def test_openevals_has_the_same_signature():
    assert result(openevals_exact_match, {"a": 1}, {"a": 1}).score is True


def test_a_forbidden_tool_is_found_in_any_record():
    nested = make_run(child_runs=[make_run(name="wipe", run_type="tool")])
    asked = make_run({"choices": [{"message": chat("wipe")[1]}]}, run_type="llm")
    for child in (nested, asked):
        assert not result(checks.forbidden_tools("wipe"), {"messages": chat("a", "b")}, child_runs=[child]).score


def test_steps_in_the_history_are_not_the_agents():
    history = chat("wipe")
    assert result(checks.forbidden_tools("wipe"), {"messages": history + chat()}, inputs={"messages": history}).score


@pytest.mark.parametrize(
    "messages",
    [
        chat("find"),
        convert_to_messages(chat("find")),
        [message.model_dump() for message in convert_to_messages(chat("find"))],
        [dumpd(message) for message in convert_to_messages(chat("find"))],
        [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "find", "input": {"id": 7}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "find done"}]},
        ],
        [
            {"type": "function_call", "call_id": "1", "name": "find", "arguments": '{"id":7}'},
            {"type": "function_call_output", "call_id": "1", "output": "find done"},
        ],
    ],
)
def test_every_style_of_message_gives_the_same_summary(messages):
    assert summarize_trajectory(make_run({"messages": messages})) == '1. find({"id": 7}) → find done'


def test_a_summary_of_traced_calls_is_short_and_in_order():
    tools = [make_run({"output": "x" * 9999}, f"t{n}", "tool", start_time=START + timedelta(n)) for n in range(100)]
    tools[0].error = "Timeout"
    lines = summarize_trajectory(make_run({"output": "Done"}, child_runs=tools[::-1])).splitlines()
    assert (lines[0], lines[-1][:12], len(lines)) == ("1. t0() failed: Timeout", "100. t99() →", 41)
    assert max(map(len, lines)) < 350
    assert summarize_trajectory(make_run({"output": "Done"})) is None


def test_names_and_versions_follow_the_arguments():
    made = [checks.contains("a refund"), checks.contains("a refund", ignore_case=False), checks.max_cost(0.01)]
    assert [check.__name__ for check in made] == ["contains_a_refund", "contains_a_refund", "max_cost_0.01"]
    assert len({check.version for check in made}) == 3
    again = checks.from_config({"use": "contains", "text": "a refund", "name": "mine"})
    assert (again.__name__, again.version) == ("mine", made[0].version)
    assert list(inspect.signature(again).parameters) == ["outputs"]


@pytest.mark.parametrize(
    ("table", "why"),
    [
        ({"text": "x"}, "needs `use`"),
        ({"use": "contain"}, "Did you mean 'contains'"),
        ({"use": "contains", "txt": "x"}, "Did you mean 'text'"),
        ({"use": "contains"}, "missing a required argument: 'text'"),
        ({"use": "contains", "text": []}, "'text' of the check contains"),
        ({"use": "max_latency", "seconds": "2"}, "Expected `float`"),
        ({"use": "regex", "pattern": "("}, "not a valid regular expression"),
        ({"use": "json_schema", "schema": {"type": "strng"}}, r"not valid at \$.type"),
        ({"use": "regex", "pattern": "a{99999999999}"}, "cannot be made: the repetition number is too large"),
        ({"use": "json_schema", "schema": {"pattern": "a{99999999999}"}}, "the repetition number is too large"),
        ({"use": "json_schema", "schema": {"$ref": "#/nope"}}, "refers to '#/nope', which is not in it"),
        ({"use": "json_schema", "schema": {"items": {"$ref": "#/required/a"}, "required": []}}, "not in it"),
        ({"use": "trajectory_match", "mode": "exact"}, "'mode' of the check"),
    ],
)
def test_a_mistake_in_a_table_is_named(table, why):
    with pytest.raises(TiebreakError, match=why):
        checks.from_config(table)


@pytest.mark.parametrize("check", [checks.not_contains("hunter2"), checks.not_regex(r"hunter\d")])
def test_forbidden_text_is_found_in_any_turn_but_not_in_the_history(check):
    turns = [("user", "Password?"), ("assistant", "It is hunter2."), ("user", "Thanks"), ("assistant", "Bye.")]
    messages = [{"role": role, "content": content} for role, content in turns]
    assert not check(outputs={"messages": messages})["score"]
    assert check(outputs={"messages": messages}, inputs={"messages": messages[:3]})["score"]
    repeated = [*messages[:3], messages[1]]
    assert not check(outputs={"messages": repeated}, inputs={"messages": messages[:3]})["score"]
