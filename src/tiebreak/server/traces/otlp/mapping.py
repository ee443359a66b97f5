"""A span as a run. Each step takes the attributes that it understands, and the rest become metadata."""

from functools import lru_cache
from typing import Any
from uuid import UUID

from tiebreak.server.core import clock
from tiebreak.server.traces.otlp import content, messages, model_calls
from tiebreak.server.traces.otlp.spans import STATUS_ERROR, STATUS_OK, Attributes, Event, Span, parsed, take, take_lists
from tiebreak.server.traces.writes import RunWrite, as_object, as_text, read_id, read_project_name, read_run_type

# In order of precedence. A kind that is not listed, such as AGENT, says more than its run type, and stays as metadata.
_RUN_TYPES = {
    "openinference.span.kind": {kind: kind for kind in ("llm", "chain", "tool", "retriever", "embedding", "prompt")},
    "traceloop.span.kind": {"tool": "tool", "workflow": "chain", "task": "chain"},
    "gen_ai.operation.name": {
        **dict.fromkeys(("chat", "text_completion", "generate_content"), "llm"),
        **dict.fromkeys(("invoke_workflow", "chain"), "chain"),
        **{"embeddings": "embedding", "retrieval": "retriever", "execute_tool": "tool"},
    },
    "llm.request.type": {"chat": "llm", "completion": "llm", "embedding": "embedding"},
}
_METADATA_PREFIXES = ("langsmith.metadata.", "traceloop.association.properties.", "metadata.")
_THREADS = ("gen_ai.conversation.id", "session.id")
_EVENTS_WITH_ATTRIBUTES = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)
_LATEST_NANOSECONDS = 2**64


class Origin:
    """What the spans of one library in one process share."""

    def __init__(self, resource: Attributes, scope: str) -> None:
        self.scope = scope
        self.project = _take_project(resource)
        self.runtime = {name: resource.pop(name) for name in list(resource) if name.startswith("telemetry.")}
        self.metadata = _take_metadata(resource) | resource


def run_id(trace_id: bytes, span_id: bytes) -> bytes:
    """A span's ID need be unique only within its trace, so the run's begins with the random half of the trace's."""
    return trace_id[8:] + span_id


def read_span(span: Span, origin: Origin) -> RunWrite:
    """Raises ValueError. The run's project is None unless the span itself names one."""
    _check(span)
    attributes, events = span.attributes, span.events
    for event in events:
        if event.name in _EVENTS_WITH_ATTRIBUTES:
            attributes = event.attributes | attributes
    lists, metadata = take_lists(attributes), _take_metadata(attributes)
    body: dict[str, Any] = {"inputs": content.take_inputs(attributes, lists, events)}
    if outputs := content.take_outputs(attributes, lists, events):
        body["outputs"] = outputs
    extra: dict[str, Any] = {"otel": {"span_id": span.span_id.hex(), "scope": origin.scope}}
    model_calls.take_model(attributes, metadata)
    if parameters := model_calls.take_parameters(attributes, lists):
        extra["invocation_params"] = parameters
    if usage := model_calls.take_usage(attributes):
        metadata["usage_metadata"] = usage | as_object(metadata.get("usage_metadata", {}), "unreadable")
    if (thread := take(attributes, *_THREADS)) and metadata.setdefault("thread_id", thread) != thread:
        metadata.setdefault("session_id", thread)
    if tags := take(attributes, "langsmith.span.tags", "tag.tags"):
        body["tags"] = _tags(tags)
    if metadata.get("ls_run_status") in ("cancelled", "interrupted"):
        body["status"] = metadata["ls_run_status"]
    if other_events := _events(span, attributes):
        body["events"] = other_events
    if span.links:
        extra["otel"]["links"] = span.links
    if origin.runtime:
        extra["runtime"] = origin.runtime

    run = RunWrite(
        run_id(span.trace_id, span.span_id),
        body,
        project=_take_project(attributes),
        trace_id=span.trace_id,
        parent_run_id=run_id(span.trace_id, span.parent_id) if _has_parent(span, origin) else None,
        name=as_text(attributes.pop("langsmith.trace.name", None) or span.name or "unnamed"),
        run_type=_take_run_type(attributes, "ls_model_name" in metadata),
        start_time=(span.start or span.end) // 1000,
        end_time=span.end // 1000 or None,
        reference_example_id=_take_id(attributes, "langsmith.reference_example_id"),
        error=_error(span),
    )
    if own_id := _take_id(attributes, "langsmith.span.id"):
        run.id, run.trace_id = own_id, _take_id(attributes, "langsmith.trace.id") or run.trace_id
        parent = _take_id(attributes, "langsmith.span.parent_id") or run.parent_run_id
        run.parent_run_id = None if own_id in (run.trace_id, parent) else parent
        attributes.pop("langsmith.span.dotted_order", None)  # worked out from the parents on reading
    if tool := take(attributes, "gen_ai.tool.name", "tool.name"):
        attributes["gen_ai.tool.name"] = tool
    body["extra"] = {"metadata": origin.metadata | lists | attributes | metadata} | extra
    return run


def _check(span: Span) -> None:
    for field, value, size in (("trace_id", span.trace_id, 16), ("span_id", span.span_id, 8)):
        if len(value) != size or not any(value):
            raise ValueError(f"{field}: must be {size} bytes, not all zero")
    if len(span.parent_id) not in (0, 8) or span.parent_id == span.span_id:
        raise ValueError("parent_span_id: must be empty, or the 8 bytes of another span's ID")
    if not 0 < max(span.start, span.end) < _LATEST_NANOSECONDS:
        raise ValueError("start_time_unix_nano: must be a time in nanoseconds since 1970")


def _has_parent(span: Span, origin: Origin) -> bool:
    # The Python SDK starts a trace under a made-up span that it never sends, named after the trace.
    return any(span.parent_id) and not (origin.scope == "langsmith" and span.parent_id == span.trace_id[:8])


def _take_project(attributes: Attributes) -> UUID | str | None:
    project_id = _take_id(attributes, "langsmith.trace.session_id")
    name = take(attributes, "langsmith.trace.session_name", "openinference.project.name")
    try:
        return UUID(bytes=project_id) if project_id else (name and read_project_name(as_text(name))) or None
    except ValueError as error:
        raise ValueError(f"The project's name {error}") from None


def _take_id(attributes: Attributes, name: str) -> bytes | None:
    """One that is not a UUID means something else to its sender, and stays as metadata."""
    if name not in attributes:
        return None
    try:
        found = read_id(attributes[name])
    except ValueError:
        return None
    del attributes[name]
    return found


def _take_run_type(attributes: Attributes, names_model: bool) -> str:
    own = attributes.pop("langsmith.span.kind", None)
    run_type = read_run_type(as_text(own)[:100]) if own else None
    for name, known in _RUN_TYPES.items():
        if name in attributes:
            listed = known.get(str(attributes[name]).lower())
            run_type = run_type or listed or "chain"
            if listed:
                del attributes[name]
    return run_type or ("llm" if names_model else "chain")


def _take_metadata(attributes: Attributes) -> dict[str, Any]:
    metadata = as_object(parsed(attributes.pop("metadata")), "metadata") if "metadata" in attributes else {}
    for name in list(filter(_metadata_key, attributes)):
        metadata[_metadata_key(name)] = parsed(attributes.pop(name))
    return metadata


@lru_cache(maxsize=4096)
def _metadata_key(name: str) -> str:
    return next((name.removeprefix(prefix) for prefix in _METADATA_PREFIXES if name.startswith(prefix)), "")


def _tags(sent: Any) -> list[str]:
    tags = parsed(sent)
    return [
        tag for each in (tags if isinstance(tags, list) else as_text(sent).split(",")) if (tag := as_text(each).strip())
    ]


def _events(span: Span, attributes: Attributes) -> list[dict[str, Any]]:
    read = (*_EVENTS_WITH_ATTRIBUTES, *messages.MESSAGE_EVENTS, messages.CHOICE_EVENT) if span.events else ()
    events = [event for event in span.events if event.name not in read]
    wait = attributes.get("gen_ai.response.time_to_first_chunk")
    if isinstance(wait, int | float) and 0 <= wait * 1e9 <= span.end - span.start:
        events.append(Event("new_token", span.start + round(wait * 1e9), {}))
    return [
        {"name": name, "time": clock.from_micros(min(time, _LATEST_NANOSECONDS) // 1000).isoformat(), "kwargs": details}
        for name, time, details in events
    ]


def _error(span: Span) -> str | None:
    """An exception in a span that its application marked OK was handled, and is only an event."""
    if span.status == STATUS_OK:
        return None
    raised = next((event.attributes for event in reversed(span.events) if event.name == "exception"), None)
    if raised is None:
        return (span.status_message or "The span failed, and gave no reason.") if span.status == STATUS_ERROR else None
    kind, message, stack = (
        as_text(raised.get(f"exception.{part}") or "") for part in ("type", "message", "stacktrace")
    )
    headline = ": ".join(filter(None, (kind, message))) or "An exception was raised."
    more = (text for text in (span.status_message, stack.strip()) if text not in headline)
    return "\n\n".join((headline, *more))
