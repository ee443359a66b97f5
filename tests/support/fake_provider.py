"""A scriptable loopback stand-in for OpenAI, Azure OpenAI and Anthropic.

    with FakeProvider(lambda request: {"winner": "A"}, latency=0.05) as provider:
        model = ChatModel(provider.spec("openai"))
        provider.script(Reply(status=429, headers={"retry-after": "2"}), "hello")

Scripted replies are used first, in order, then the responder's. A reply is a `Reply`, a text, or a value to write as
JSON text. The server runs in one thread and waits on timers, so that it holds any number of calls at once cheaply.
"""

import asyncio
import json
import re
import threading
import traceback
from collections import deque
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

import httptools
import uvloop

from tiebreak.llm.spec import ModelSpec

_OPENAI_PATHS = re.compile(r"(/v1|/openai/v1|/openai/deployments/[^/]+)/chat/completions")


@dataclass
class Request:
    path: str
    query: dict
    headers: dict
    """With names in lower case."""
    body: dict
    number: int
    """Counts from 1."""

    @property
    def text(self):
        """Everything that the model was told."""
        contents = [self.body.get("system"), *(message.get("content") for message in self.body["messages"])]
        parts = [part for content in contents for part in (content if isinstance(content, list) else [content]) if part]
        return "\n".join(part if isinstance(part, str) else part.get("text", "") for part in parts)

    def section(self, name):
        """What a judge was shown as `answer_a`, `answer_b`, `output`, `input` and so on; None if it was not."""
        found = re.findall(rf"<({name}_[0-9a-f]{{16}})>\n(.*?)\n</\1>", self.text, re.DOTALL)
        return found[-1][1] if found else None


@dataclass
class Reply:
    text: str = ""
    """The model's words, or the error's message when `status` is not 200."""
    tool_calls: list = field(default_factory=list)
    """Pairs of a name and its arguments."""
    cut_short: bool = False
    input_tokens: int = 100
    """Including the cached ones."""
    output_tokens: int = 20
    cached_tokens: int = 0
    status: int = 200
    error_code: str | None = None
    headers: dict = field(default_factory=dict)
    latency: float | None = None
    raw: bytes | None = None
    """Sent in place of a well-formed body."""
    hang_up: bool = False


class FakeProvider:
    def __init__(self, respond=lambda request: "Hello.", *, latency=0.0, record=True):
        self.respond, self.latency, self.record = respond, latency, record
        self.requests, self.calls, self.in_flight, self.most_in_flight = [], 0, 0, 0
        self._script, self._transports = deque(), set()

    def script(self, *replies):
        self._script.extend(replies)

    def spec(self, provider="openai", name="fake-model", **settings):
        return ModelSpec(provider, name, base_url=self.url + ("/v1" if provider == "openai" else ""), **settings)

    def __enter__(self):
        self._loop = uvloop.new_event_loop()
        listening = self._loop.create_server(lambda: _Connection(self), "127.0.0.1", 0, backlog=1024)
        self._server = self._loop.run_until_complete(listening)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _serve(self):
        self._loop.run_forever()
        self._server.close()
        for transport in list(self._transports):
            transport.abort()
        self._loop.run_until_complete(asyncio.sleep(0))
        self._loop.close()

    def _receive(self, target, headers, body, transport):
        self.calls += 1
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        url = urlsplit(target)
        request = Request(url.path, dict(parse_qsl(url.query)), headers, json.loads(body or "{}"), self.calls)
        if self.record:
            self.requests.append(request)
        reply = self._choose(request)
        wait = self.latency if reply.latency is None else reply.latency
        self._loop.call_later(wait, self._send, transport, None if reply.hang_up else _render(request, reply))

    def _choose(self, request):
        if request.path == "/v1/messages":
            if "max_tokens" not in request.body or "anthropic-version" not in request.headers:
                return Reply("max_tokens and the anthropic-version header are required", status=400)
            sampling = request.body.keys() & {"temperature", "top_p", "top_k"}
            if sampling and request.headers["anthropic-version"] != "2023-06-01":
                return Reply(f"{min(sampling)}: Extra inputs are not permitted", status=400)
        elif not _OPENAI_PATHS.fullmatch(request.path) or (
            "/deployments/" in request.path and "api-version" not in request.query
        ):
            return Reply("Resource not found", status=404)
        try:
            reply = self._script.popleft() if self._script else self.respond(request)
        except Exception:
            return Reply(traceback.format_exc(), status=500)
        return reply if isinstance(reply, Reply) else Reply(reply if isinstance(reply, str) else json.dumps(reply))

    def _send(self, transport, response):
        self.in_flight -= 1
        if response is None:
            transport.abort()
        elif not transport.is_closing():
            transport.write(response)


class _Connection(asyncio.Protocol):
    def __init__(self, provider):
        self.provider, self.parser = provider, httptools.HttpRequestParser(self)

    def connection_made(self, transport):
        self.transport = transport
        self.provider._transports.add(transport)

    def connection_lost(self, error):
        self.provider._transports.discard(self.transport)

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_message_begin(self):
        self.target, self.headers, self.body = "", {}, bytearray()

    def on_url(self, part):
        self.target += part.decode()

    def on_header(self, name, value):
        self.headers[name.decode().lower()] = value.decode()

    def on_body(self, part):
        self.body += part

    def on_message_complete(self):
        self.provider._receive(self.target, self.headers, self.body, self.transport)


def _render(request, reply):
    anthropic, streaming = request.path == "/v1/messages", request.body.get("stream") and reply.status == 200
    if reply.raw is not None:
        body = reply.raw
    elif reply.status != 200:
        error = {"type": "error", "error": {"type": "api_error", "message": reply.text, "code": reply.error_code}}
        body = json.dumps(error).encode()
    elif streaming:
        body = "".join((_anthropic_events if anthropic else _openai_events)(request, reply)).encode()
    else:
        body = json.dumps((_anthropic_message if anthropic else _openai_completion)(request, reply)).encode()
    headers = {"content-type": "text/event-stream" if streaming else "application/json", "content-length": len(body)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers | reply.headers).items())
    return f"HTTP/1.1 {reply.status} Fake\r\n{lines}\r\n".encode() + body


def _pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def _openai_completion(request, reply):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.tool_calls:
        message["tool_calls"] = [
            {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for index, (name, arguments) in enumerate(reply.tool_calls)
        ]
    finish_reason = "length" if reply.cut_short else "tool_calls" if reply.tool_calls else "stop"
    return {
        "id": f"chatcmpl-{request.number}",
        "object": "chat.completion",
        "created": 0,
        "model": request.body.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        },
    }


def _openai_events(request, reply):
    whole = _openai_completion(request, reply)
    choice = whole["choices"][0]

    def chunk(delta=None, finish_reason=None, usage=None):
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        return (
            f"data: {json.dumps(whole | {'object': 'chat.completion.chunk', 'choices': choices, 'usage': usage})}\n\n"
        )

    yield chunk({"role": "assistant", "content": ""})
    for piece in _pieces(reply.text):
        yield chunk({"content": piece})
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        yield chunk({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        for piece in _pieces(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, choice["finish_reason"])
    if request.body.get("stream_options", {}).get("include_usage"):
        yield chunk(usage=whole["usage"])
    yield "data: [DONE]\n\n"


def _anthropic_message(request, reply):
    calls = [
        {"type": "tool_use", "id": f"call_{index}", "name": name, "input": arguments}
        for index, (name, arguments) in enumerate(reply.tool_calls)
    ]
    return {
        "id": f"msg_{request.number}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model"),
        "content": ([{"type": "text", "text": reply.text}] if reply.text else []) + calls,
        "stop_reason": "max_tokens" if reply.cut_short else "tool_use" if calls else "end_turn",
        "usage": {
            "input_tokens": reply.input_tokens - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": reply.output_tokens,
        },
    }


def _anthropic_events(request, reply):
    whole = _anthropic_message(request, reply)

    def event(kind, **fields):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    opening = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield event("message_start", message=whole | opening)
    yield event("ping")
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            pieces = _pieces(json.dumps(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        yield event("content_block_start", index=index, content_block=block | empty)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    usage = {"input_tokens": None, "output_tokens": reply.output_tokens}
    yield event("message_delta", delta={"stop_reason": whole["stop_reason"]}, usage=usage)
    yield event("message_stop")
