"""Runs as the classic API and the v2 API spell them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.llm.reported_usage import DETAIL_GROUPS, dig
from tiebreak.server.context import Server
from tiebreak.server.feedback import feedback_stats_by_run
from tiebreak.server.traces.attachments import Link, attachment_links
from tiebreak.server.traces.dotted_order import dotted_orders
from tiebreak.server.traces.runs import Run
from tiebreak.server.traces.store import run_store

PREVIEW_LENGTH = 300

# The SDK cannot build a run without these, whatever was selected.
_ALWAYS = ("id", "name", "run_type", "start_time", "trace_id")
_SAME_IN_BOTH = (
    *_ALWAYS,
    *("end_time", "first_token_time", "status", "error", "inputs", "outputs", "extra", "events", "tags", "thread_id"),
    *("reference_example_id", "prompt_tokens", "completion_tokens", "total_tokens"),
    *("prompt_cost", "completion_cost", "total_cost"),
)
_FROM_TREE = {"dotted_order", "parent_run_ids"}
_FROM_BODY = {
    *("error", "inputs", "outputs", "extra", "events", "tags", "serialized", "manifest", "metadata", *_FROM_TREE),
    *("error_preview", "inputs_preview", "outputs_preview"),
}


def needs_bodies(fields: Collection[str] | None) -> bool:
    return fields is None or not _FROM_BODY.isdisjoint(fields)


def classic_runs(
    server: Server, conn: sa.Connection, runs: Sequence[Run], fields: Collection[str] | None = None
) -> list[dict[str, Any]]:
    """Return the fields named, or all of them."""
    replies = _shared(conn, runs, fields)
    files = _links(server, conn, runs) if _wanted(fields, "s3_urls") else {}
    for run, reply in zip(runs, replies, strict=True):
        reply |= {"session_id": run.project.id, "parent_run_id": run.parent_run_id, "serialized": run.serialized}
        reply |= {group: run.usage_details.get(group) for group in DETAIL_GROUPS}
        reply["s3_urls"] = {
            f"attachment.{name}": {"presigned_url": server.settings.public_url + path, "mime_type": mime_type}
            for name, (path, mime_type) in files.get(run.key, {}).items()
        }
    return replies if fields is None else _only(replies, (*_ALWAYS, *fields))


def v2_runs(server: Server, conn: sa.Connection, runs: Sequence[Run], fields: Collection[str]) -> list[dict[str, Any]]:
    """Return `id` and the fields named, which are in lower case."""
    replies = _shared(conn, runs, fields)
    files = _links(server, conn, runs) if "attachments" in fields else {}
    for run, reply in zip(runs, replies, strict=True):
        reply |= {group: {"raw": run.usage_details.get(group, {})} for group in DETAIL_GROUPS}
        reply |= {
            "project_id": run.project.id,
            "reference_dataset_id": run.project.reference_dataset_id,
            "run_type": run.run_type.upper(),
            "status": run.status.upper(),
            "is_root": run.parent_run_id is None,
            "latency_seconds": run.latency,
            "inserted_at": run.written_at,
            "metadata": run.metadata,
            "manifest": run.serialized,
            "attachments": {name: server.settings.public_url + to.path for name, to in files.get(run.key, {}).items()},
        }
    return _only(replies, ("id", *fields))


def preview_text(value: Any) -> str | None:
    """Return the start of the text that a person would look for: the last message, a lone value, or else the JSON."""
    while isinstance(value, dict | list) and (inner := _heart_of(value)) is not None:
        value = inner
    if value is None:
        return None
    return (value if isinstance(value, str) else jsoncodec.dumps(value).decode())[:PREVIEW_LENGTH]


def _heart_of(value: dict[str, Any] | list[Any]) -> Any:
    if len(value) == 1:
        return next(iter(value.values() if isinstance(value, dict) else value))
    message = dig(value, "messages", -1) or dig(value, "choices", 0, "message") or value
    return dig(message, "content") or dig(message, "kwargs", "content") or None


def _shared(conn: sa.Connection, runs: Sequence[Run], fields: Collection[str] | None) -> list[dict[str, Any]]:
    replies: list[dict[str, Any]] = [
        {name: getattr(run, name) for name in _SAME_IN_BOTH} | {"app_path": run.path} for run in runs
    ]
    if runs and _wanted(fields, "feedback_stats"):
        stats = feedback_stats_by_run(conn, runs[0].project.workspace_id, [run.id for run in runs])
        for reply in replies:
            reply["feedback_stats"] = stats.get(reply["id"], {})
    if runs and _wanted(fields, *_FROM_TREE):
        orders = dotted_orders(run_store(conn, runs[0].project.workspace_id), runs)
        for reply in replies:
            order = reply["dotted_order"] = orders[reply["id"]]
            reply["parent_run_ids"] = [segment[-36:] for segment in order.split(".")[:-1] if segment]
    for name in ("inputs", "outputs", "error"):
        if fields and f"{name}_preview" in fields:
            for reply in replies:
                reply[f"{name}_preview"] = preview_text(reply[name])
    return replies


def _links(server: Server, conn: sa.Connection, runs: Sequence[Run]) -> Mapping[int, dict[str, Link]]:
    keys = [run.key for run in runs]
    return attachment_links(server, run_store(conn, runs[0].project.workspace_id), keys) if runs else {}


def _wanted(fields: Collection[str] | None, *names: str) -> bool:
    return fields is None or any(name in fields for name in names)


def _only(replies: list[dict[str, Any]], names: Sequence[str]) -> list[dict[str, Any]]:
    return [{name: reply[name] for name in names if name in reply} for reply in replies]
