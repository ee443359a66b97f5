"""Streams each variant's answer to each input, and traces every call."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any
from uuid import UUID, uuid4

from msgspec import Meta, Struct

from tiebreak.errors import TiebreakError
from tiebreak.gate.messages import PLAYGROUND_PROJECT
from tiebreak.llm.completion import Completion
from tiebreak.server.access.roles import Principal
from tiebreak.server.core import clock
from tiebreak.server.core.context import Server
from tiebreak.server.core.errors import Invalid, NotFound
from tiebreak.server.datasets.examples import example_not_found, find_examples
from tiebreak.server.playground import held_out
from tiebreak.server.playground.drafts import Draft, read_json, template_of
from tiebreak.server.playground.priced import priced_model
from tiebreak.server.traces import ingest
from tiebreak.templates import Template
from tiebreak.templates.models import CONNECTION_KEY

if TYPE_CHECKING:
    from tiebreak.llm.chat import ChatModel

MOST_ROWS = 100
_AT_ONCE = 8

log = logging.getLogger(__name__)
Event = dict[str, Any]


class Row(Struct, forbid_unknown_fields=True):
    """A dataset's example, or values for the variables: as text, or as the text of a JSON value."""

    example: UUID | None = None
    text: dict[str, str] = {}
    json: dict[str, str] = {}


class Trial(Struct, forbid_unknown_fields=True):
    variants: Annotated[list[Draft], Meta(min_length=1, max_length=2)]
    rows: Annotated[list[Row], Meta(min_length=1, max_length=MOST_ROWS)]
    source_run: UUID | None = None
    """The traced call that a variant was opened from. Erasing it erases these copies too."""


@dataclass
class Call:
    place: dict[str, int]
    template: Template
    model: "ChatModel"
    inputs: dict[str, Any]
    origin: dict[str, str]
    """Metadata by which erasure finds the trace."""
    id: UUID = field(default_factory=uuid4)
    messages: list[dict[str, Any]] = field(default_factory=list)
    started: datetime = field(default_factory=clock.now)
    first_token: datetime | None = None
    answer: Completion | None = None
    error: str | None = "Stopped before the answer was complete."


def plan(server: Server, who: Principal, trial: Trial) -> list[Call]:
    """Refuse whatever is wrong with the whole trial, before any call is paid for."""
    with server.db.read() as conn:
        found = find_examples(conn, who.workspace_id, {row.example for row in trial.rows if row.example})
        held_out.refuse_examples(conn, who.workspace_id, found)
    examples = {each.id: each.inputs for each in found}
    variants = [
        _ready(server, who, draft, "AB"[at] if len(trial.variants) > 1 else "")
        for at, draft in enumerate(trial.variants)
    ]
    calls = []
    for number, row in enumerate(trial.rows):
        if row.example and row.example not in examples:
            raise example_not_found(row.example)
        parsed = {
            name: read_json(text, f"Input {number + 1}, {name}") for name, text in row.json.items() if text.strip()
        }
        inputs = (examples[row.example] if row.example else {}) | row.text | parsed
        sources = {"reference_example_id": row.example, "reference_run_id": trial.source_run}
        origin = {name: str(key) for name, key in sources.items() if key}
        calls += [Call({"row": number, "variant": at}, *each, inputs, origin) for at, each in enumerate(variants)]
    return calls


def _ready(server: Server, who: Principal, draft: Draft, name: str) -> tuple[Template, "ChatModel"]:
    try:
        template = template_of(draft)
        if template.model is None:
            raise Invalid("Name the model to call.")
        return template, priced_model(server, who.workspace_id, template.model)
    except (Invalid, NotFound) as error:
        raise Invalid(f"Variant {name}. {error}" if name else str(error)) from None


async def stream(server: Server, who: Principal, calls: list[Call]) -> AsyncGenerator[Event, None]:
    """Yield pieces of `text` as they come, and for each call one event that is `done`. Closing it stops the calls."""
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    work = asyncio.create_task(_make_all(server, who, calls, events.put_nowait))
    work.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            yield event
        await work
    finally:
        work.cancel()


async def _make_all(server: Server, who: Principal, calls: list[Call], tell: Callable[[Event], None]) -> None:
    turns = asyncio.Semaphore(_AT_ONCE)

    async def in_turn(call: Call) -> None:
        async with turns:
            try:
                await _make(call, tell)
            finally:  # a call that was stopped has been paid for too
                traced = bool(call.messages) and await asyncio.shield(asyncio.to_thread(_trace, server, who, call))
        tell(_outcome(call) | {"run": call.id if traced else None})

    async with AsyncExitStack() as closing:
        for model in {call.model for call in calls}:
            closing.push_async_exit(model)
        async with asyncio.TaskGroup() as group:
            for call in calls:
                group.create_task(in_turn(call))


async def _make(call: Call, tell: Callable[[Event], None]) -> None:
    template = call.template
    try:
        # An example is sent as a comparison would send it. Typed inputs are only the prompt's variables.
        request = template.request_for if "reference_example_id" in call.origin else template.render
        call.messages, call.started = request(call.inputs), clock.now()
        tell(call.place | {"text": "", "timeout": call.model.spec.timeout})
        async with aclosing(call.model.stream(call.messages, template.output_schema, template.tools)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Completion):
                    call.answer, call.error = piece, None
                else:
                    call.first_token = call.first_token or clock.now()
                    tell(call.place | {"text": piece})
    except TiebreakError as error:
        call.error = str(error)
    except (LookupError, TypeError) as error:
        call.error = f"The messages in this input are malformed ({error!r})."


def _outcome(call: Call) -> Event:
    if not (answer := call.answer):
        return call.place | {"done": True, "error": call.error}
    figures = {"latency": answer.latency, "tokens": answer.usage.total_tokens or None, "cost": answer.cost}
    ending = {"finish_reason": answer.finish_reason, "cut_short": answer.cut_short}
    return call.place | {"done": True, "tool_calls": answer.tool_calls, **ending, **figures}


def _trace(server: Server, who: Principal, call: Call) -> bool:
    spec, template, answer = call.model.spec, call.template, call.answer
    metadata: dict[str, Any] = {"ls_provider": spec.provider, "ls_model_name": spec.name, "playground_user": who.name}
    metadata |= call.origin | {CONNECTION_KEY: spec.connection}
    settings = spec.parameters | ({"tools": list(template.tools)} if template.tools else {})
    if template.output_schema:
        settings["response_format"] = {"type": "json_schema", "json_schema": {"schema": template.output_schema}}
    if answer and answer.usage.total_tokens:
        metadata["usage_metadata"] = answer.reported_usage
    run = {
        "id": call.id,
        "trace_id": call.id,
        "dotted_order": f"{call.started:%Y%m%dT%H%M%S%fZ}{call.id}",
        "session_name": PLAYGROUND_PROJECT,
        "name": str(spec),
        "run_type": "llm",
        "start_time": call.started,
        "end_time": clock.now(),
        "inputs": {"messages": call.messages},
        "outputs": {"messages": [answer.message], "finish_reason": answer.finish_reason} if answer else None,
        "error": call.error,
        "events": [{"name": "new_token", "time": call.first_token.isoformat()}] if call.first_token else [],
        "extra": {"metadata": metadata, "invocation_params": settings},
    }
    try:
        with server.db.write() as tx:
            ingest.store_all(tx, who, ingest.prepare([run]))
    except TiebreakError as error:  # the answer is still worth showing
        log.warning("Cannot trace a playground call: %s", error)
        return False
    return True
