import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, convert_to_openai_messages
from langsmith.utils import LangSmithError

from tiebreak.server.datasets.examples import json_schemas

TYPES = "https://api.smith.langchain.com/public/schemas/v1"
MESSAGE, TOOL = {"$ref": f"{TYPES}/message.json"}, {"$ref": f"{TYPES}/tooldef.json"}
CHAT = {
    "inputs_schema": {
        "properties": {"messages": {"type": "array", "items": MESSAGE}, "tools": {"type": "array", "items": TOOL}},
        "required": ["messages"],
    },
    "outputs_schema": {"properties": {"message": MESSAGE}, "required": ["message"]},
}
STEPS = [
    {"path": ["inputs"], "transformation_type": "remove_extra_fields"},
    {"path": ["inputs", "messages"], "transformation_type": "convert_to_openai_message"},
    {"path": ["inputs", "tools"], "transformation_type": "convert_to_openai_tool"},
    {"path": ["outputs"], "transformation_type": "remove_extra_fields"},
    {"path": ["outputs", "message"], "transformation_type": "convert_to_openai_message"},
]

CONVERSATION = [
    SystemMessage("Be brief."),
    HumanMessage("Weather?"),
    AIMessage("", tool_calls=[{"name": "weather", "args": {"city": "Oslo"}, "id": "c1"}]),
    ToolMessage("Rain", tool_call_id="c1"),
]
IN_OPENAI_FORMAT = convert_to_openai_messages(CONVERSATION)
FUNCTION = {"name": "weather", "description": "Look it up", "parameters": {"type": "object", "properties": {}}}
REPLY = {"role": "assistant", "content": "It rains."}

TRACED = {
    "openai": (
        {"messages": IN_OPENAI_FORMAT, "model": "m", "tools": [{"type": "function", "function": FUNCTION}]},
        {"choices": [{"message": REPLY | {"refusal": None, "tool_calls": None}}], "usage": {}},
    ),
    "langchain": (
        {"messages": [dumpd(CONVERSATION)], "tools": [FUNCTION]},
        {"generations": [[{"text": "It rains.", "message": dumpd(AIMessage("It rains."))}]]},
    ),
    "langgraph": (
        {"messages": [each.model_dump() for each in CONVERSATION], "tools": [FUNCTION]},
        {"messages": [each.model_dump() for each in (*CONVERSATION, AIMessage("It rains."))]},
    ),
    "anthropic": (
        {
            "system": [{"type": "text", "text": "Be brief."}],
            "messages": [
                {"role": "user", "content": "Weather?"},
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}}],
                },
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Rain"}]},
            ],
            "tools": [{"name": "weather", "description": "Look it up", "input_schema": FUNCTION["parameters"]}],
        },
        {
            "role": "assistant",
            "type": "message",
            "content": [{"type": "thinking"}, {"type": "text", "text": "It rains."}],
        },
    ),
    "responses": (
        {
            "instructions": "Be brief.",
            "input": [
                {"role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
                {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": '{"city": "Oslo"}'},
                {"type": "function_call_output", "call_id": "c1", "output": "Rain"},
            ],
            "tools": [{"type": "function"} | FUNCTION],
        },
        {"output": [{"type": "reasoning"}, REPLY | {"content": [{"type": "output_text", "text": "It rains."}]}]},
    ),
}


@pytest.mark.parametrize("source", TRACED)
def test_each_way_of_tracing_a_chat_becomes_the_same_example(lite, source):
    lite.sdk.create_dataset("chats", **CHAT, transformations=STEPS)
    inputs, outputs = TRACED[source]
    example = lite.sdk.create_example(inputs, reference_outputs=outputs, dataset_name="chats")
    assert example.inputs == {"messages": IN_OPENAI_FORMAT, "tools": [{"type": "function", "function": FUNCTION}]}
    assert example.outputs == {"message": REPLY}
    lite.sdk.update_example(example.id, inputs=example.inputs, outputs=example.outputs)
    assert lite.sdk.read_example(example.id).modified_at == example.modified_at, "converting twice changed it"


def test_system_messages_are_removed_and_what_is_no_message_is_refused(lite):
    removal = {"path": ["inputs", "messages"], "transformation_type": "remove_system_messages"}
    lite.sdk.create_dataset("chats", **CHAT, transformations=[removal, *STEPS])
    example = lite.sdk.create_example(TRACED["anthropic"][0], dataset_name="chats")
    assert (example.inputs["messages"], example.outputs) == (IN_OPENAI_FORMAT[1:], None)
    with pytest.raises(LangSmithError, match=r"convert_to_openai_message failed on inputs\.messages.*needs a role"):
        lite.sdk.create_example({"messages": [{"text": "hi"}]}, dataset_name="chats")


def test_one_example_that_breaks_the_schema_refuses_the_call_and_names_the_field(ws):
    dataset = ws.sdk.create_dataset("chats", **CHAT)
    assert dataset.inputs_schema == CHAT["inputs_schema"]
    good = {"inputs": {"messages": [REPLY]}}
    with pytest.raises(LangSmithError, match=r"422.*inputs\.messages\[0\]\.role does not match"):
        ws.sdk.create_examples(
            dataset_id=dataset.id, examples=[good, {"inputs": {"messages": [REPLY | {"role": "ai"}]}}]
        )
    assert ws.sdk.read_dataset(dataset_id=dataset.id).example_count == 0
    example = ws.sdk.create_example(**good, dataset_id=dataset.id)
    with pytest.raises(LangSmithError, match=r"outputs does not match.*message.*required"):
        ws.sdk.update_example(example.id, outputs={"text": "x"})


def test_a_new_schema_must_fit_the_examples_that_are_there(lite):
    dataset = lite.sdk.create_dataset("qa")
    example = lite.sdk.create_example({"q": 1}, dataset_id=dataset.id)
    change = {
        "inputs_schema_definition": {"$defs": {"t": {"type": "string"}}, "properties": {"q": {"$ref": "#/$defs/t"}}}
    }
    assert str(example.id) in lite.http.patch(f"/datasets/{dataset.id}", json=change).json()["detail"]
    lite.sdk.update_example(example.id, inputs={"q": "1"})
    assert lite.http.patch(f"/datasets/{dataset.id}", json=change).is_success


def test_unusable_settings_are_refused_and_a_reference_is_never_fetched(lite):
    for settings, message in (
        ({"inputs_schema": {"properties": {"q": {"$ref": f"{lite.url}/health"}}}}, "never fetched"),
        ({"inputs_schema": {"type": "text"}}, r"inputs schema is not valid at \$\.type"),
        ({"outputs_schema": {"properties": {"a": {"pattern": "("}}}}, "outputs schema is not valid"),
        ({"transformations": [{"path": ["messages"], "transformation_type": "remove_system_messages"}]}, "path of"),
        ({"transformations": [{"path": ["inputs"], "transformation_type": "shout"}]}, "transformation_type"),
    ):
        with pytest.raises(LangSmithError, match=f"422.*{message}"):
            lite.sdk.create_dataset("qa", **settings)
    lite.sdk.create_dataset("qa", inputs_schema={"$ref": "#"})
    with pytest.raises(LangSmithError, match=r"422.*cannot be applied"):
        lite.sdk.create_example({}, dataset_name="qa")


SLOW = r"^(a|aa)+(?=b)\1$"


@pytest.mark.parametrize(
    ("shape", "value"),
    [({"pattern": SLOW}, "a" * 80), ({"patternProperties": {SLOW: {}}, "additionalProperties": False}, {"a" * 80: 1})],
)
def test_a_pattern_that_backtracks_runs_out_of_time(shape, value, monkeypatch):
    monkeypatch.setattr(json_schemas, "_PATTERN_SECONDS", 0.05)
    draft = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"in": {"$ref": "#"}, "it": shape}}
    assert "took more than" in json_schemas.ExampleSchema("inputs", draft).problem({"in": {"it": value}})


def test_patterns_decide_values_and_names():
    shape = {"patternProperties": {"^x-": {"pattern": "^(?!no)"}}, "additionalProperties": False}
    problem = json_schemas.ExampleSchema("inputs", shape).problem
    assert problem({"x-a": "yes"}) is None
    assert "'no' does not match" in problem({"x-a": "no"})
    assert "'y' was unexpected" in problem({"y": 1})
