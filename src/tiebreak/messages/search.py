"""Finds every message and tool call in a value, under any key and at any depth."""

import math
import re
from typing import Any

from tiebreak.messages import tools
from tiebreak.messages.blocks import read_content
from tiebreak.messages.chats import read_messages, read_reply
from tiebreak.messages.message import READ_FIELDS, read_message, unread_fields, unwrapped, with_stop_reason
from tiebreak.messages.parts import Message, unknown
from tiebreak.messages.streams import is_piece
from tiebreak.messages.values import Fields, fields_of, is_empty, plain, structured

Conversation = list[Message]

_DEEPEST = 100
# A reply repeats the request's settings, which may hold examples of calls.
_SETTINGS = {"tools", "tool_choice", "instructions", "prompt"}
_TAGS = ("role", "type", "kind")
_TEXT_KEYS = (
    *("output", "text", "content", "completion", "response", "answer", "result", "reply", "message"),
    *("generated_text", "generation", "output_text", "outputs", "choices"),
)
_ABOUT_THE_CALL = re.compile(
    r"(^|_)(id|model|provider|usage|tokens|cost|metadata|reason|reasoning|thinking|created|at|logprobs|citations"
    r"|sources|context|object|role|status|stop)$"
)
_MAY_HOLD_CALLS = re.compile(r'"role"|tool|call|"parts"', re.IGNORECASE)
_HIDDEN = re.compile(r"[\[<_*]+ ?(redacted|hidden|masked|omitted|scrubbed[^\]]*) ?[\]>_*]+|REDACTED|\*{3,}", re.I)
# An object that JSON cannot carry is stored as Python prints it.
_PRINTED_OBJECT = re.compile(
    r"<[^<>]+ at 0x[0-9a-f]+>"
    r"|\[?(namespace|[A-Z]\w+)\((id|content|role|text|message|choices|output|\w+_calls?)=.*\)\]?",
    re.DOTALL,
)
_PRINTED_CALL = re.compile(r"(tool_calls|function_call)(=|': )(?!None|\[\])|ToolUseBlock\(|ToolCall\w*\(")


def conversations_in(value: Any) -> list[Conversation]:
    found: list[Conversation] = []
    waiting, seen = [(value, 0)], {}
    while waiting:
        original, depth = waiting.pop()
        if isinstance(original, str):
            messages, inside = _in_text(original)
        elif id(original) in seen or not isinstance(each := plain(original), dict | list):
            continue
        elif depth > _DEEPEST:
            messages, inside = [_unreadable(None, "a value that is nested too deeply")], []
        else:
            seen[id(original)] = original  # live objects may refer to one another
            messages, inside = _in_list(each) if isinstance(each, list) else _in_object(each)
        found += [messages] if messages else []
        waiting += [(inner, depth + 1) for inner in reversed(inside) if not isinstance(inner, int | float | None)]
    return found


def model_reply(outputs: Any) -> list[Conversation]:
    """Read the outputs of a model call. If they hold no reply that is known, that is an unknown part."""
    found = conversations_in(outputs)
    replies = [message for messages in found for message in messages if message.role == "assistant"]
    if not replies:
        return [*found, [_plain_reply(outputs)]]
    if _HIDDEN.fullmatch(replies[-1].text) and not replies[-1].having("call"):
        return [*found, [_unreadable(None, "a reply that is hidden")]]
    if any(message.having("call", "unknown") for message in replies):
        return found
    return [*found, [with_stop_reason(Message("other", []), fields_of(outputs))]]


def _in_text(text: str) -> tuple[Conversation, list[Any]]:
    if text[:1] in "{[" and _MAY_HOLD_CALLS.search(text) and (parsed := structured(text, math.inf)) is not text:
        return [], [parsed]
    if _PRINTED_OBJECT.fullmatch(text) and _PRINTED_CALL.search(text):
        return [_unreadable(text, "a reply that is stored as Python prints it")], []
    return [], []


def _in_list(items: list[Any]) -> tuple[Conversation, list[Any]]:
    if not (messages := read_messages(items)):
        return [], items
    # What stands among messages without claiming to be one may be the application's own, and is searched in turn.
    others = [part.value for message in messages if message.role == "other" for part in message.parts]
    beside = [inner for item in items for inner in _beside(unwrapped(item))]
    return [message for message in messages if message.role != "other"], others + beside


def _in_object(original: Fields) -> tuple[Conversation, list[Any]]:
    fields = unwrapped(original)
    if messages := read_messages(original):
        return messages, _beside(fields)
    if tools.is_loose_call(fields):
        return [Message("assistant", [tools.read_call(fields)], bare=True)], []
    if tools.resembles_a_call(fields) or _is_unread_message(fields):
        return [_unreadable(fields)], list(fields.values())
    calls = tools.calls_in_fields({key: value for key, value in fields.items() if _holds_calls(key, value)}, [])
    calls += [tools.read_result(fields_of(fields[key])) for key in tools.RESULT_FIELDS if fields_of(fields.get(key))]
    among = read_messages(fields.get("messages"))
    calls += [part for message in among if message.role == "other" for part in message.having("unknown")]
    inside = [value for key, value in fields.items() if not _holds_calls(key, value)]
    return [Message("assistant", calls, bare=True)] if calls else [], inside


def _is_unread_message(fields: Fields) -> bool:
    held = (value for key, value in fields.items() if not _is_about_the_call(key))
    return fields.get("role") in ("assistant", "model") and any(isinstance(each, dict | list) and each for each in held)


def _is_about_the_call(key: Any) -> bool:
    return bool(_ABOUT_THE_CALL.search(re.sub(r"([A-Z])", r"_\1", str(key)).lower()))


def _holds_calls(key: str, value: Any) -> bool:
    return key in tools.CALL_FIELDS and isinstance(plain(value), dict | list)


def _beside(fields: Fields) -> list[Any]:
    """The other fields of a message or a reply. A call's arguments and a stream's pieces are not searched."""
    if not fields or is_piece(fields) or tools.stands_alone(fields):
        return []
    if read_message(fields):
        extra = {key: each for key, each in fields_of(fields.get("additional_kwargs")).items() if key != "tool_outputs"}
        sources, read = [fields, extra], {*READ_FIELDS, "toolResults"}
    elif reply := read_reply(fields):
        sources, read = [fields], {*reply.keys, *_SETTINGS, "prompt_feedback", "promptFeedback"}
    elif read_message(fields.get("message")):
        sources, read = [fields, *_beside(unwrapped(fields["message"]))], {"message"}
    else:
        return []
    return [{key: each for key, each in source.items() if key not in read and key not in _TAGS} for source in sources]


def _plain_reply(outputs: Any) -> Message:
    """A function that is traced as a model call may return just the words, or the blocks, with facts about the call."""
    value = plain(outputs)
    while isinstance(value, dict) or (isinstance(value, list) and len(value) == 1 and _text_key(fields_of(value[0]))):
        fields = value if isinstance(value, dict) else fields_of(value[0])
        if not (key := _text_key(fields)):
            is_missing = all(is_empty(each) or name == "usage_metadata" for name, each in fields.items())
            return _unreadable(fields, "no outputs" if is_missing else None)
        if lost := with_stop_reason(Message("assistant", []), fields).parts + unread_fields(fields):
            return Message("assistant", lost)
        value = plain(fields[key])
    if value is None or value == []:
        return _unreadable(value, "no outputs")
    if isinstance(value, str) and _HIDDEN.fullmatch(value):
        return _unreadable(value, "a reply that is hidden")
    if isinstance(value, str) and _PRINTED_OBJECT.fullmatch(value):
        return _unreadable(value, "a reply that is stored as Python prints it")
    return Message("assistant", read_content(str(value) if isinstance(value, int | float) else value))


def _text_key(fields: Fields) -> str | None:
    key = next((key for key in _TEXT_KEYS if fields.get(key) is not None), None)
    others = (
        name
        for name, value in fields.items()
        if name != key and not is_empty(value) and not isinstance(value, int | float) and value != "completion"
    )
    return key if all(map(_is_about_the_call, others)) else None


def _unreadable(value: Any, description: str | None = None) -> Message:
    return Message("assistant", [unknown(value, description)], bare=True)
