"""Datasets and examples in the shapes that the LangSmith SDKs send and expect."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import sqlalchemy as sa
from fastapi import Depends, Request
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from tiebreak.server.context import Server
from tiebreak.server.datasets import catalog
from tiebreak.server.datasets.catalog import Dataset
from tiebreak.server.datasets.examples import attachments
from tiebreak.server.datasets.examples.drafts import ExampleAttachment, ExampleWrite
from tiebreak.server.datasets.examples.reading import StoredExample
from tiebreak.server.errors import Invalid
from tiebreak.server.http.bodies import parse_json
from tiebreak.server.http.multipart import FormPart, split_parts
from tiebreak.server.http.router import JsonObject, UtcTime
from tiebreak.server.validation import validate

DataType = Literal["kv", "llm", "chat"]
PageSize = Annotated[int, Field(ge=1, le=10_000)]


async def _read_parts(request: Request) -> list[FormPart]:
    return await run_in_threadpool(split_parts, await request.body(), request.headers.get("content-type", ""))


FormParts = Annotated[list[FormPart], Depends(_read_parts)]


class AttachmentOperations(BaseModel):
    retain: list[str] | None = None
    rename: dict[str, str] | None = None


class ExampleFields(BaseModel):
    id: UUID | None = None
    dataset_id: UUID | None = None
    inputs: JsonObject | None = None
    outputs: JsonObject | None = None
    metadata: JsonObject | None = None
    split: list[str] | str | None = None
    created_at: UtcTime | None = None
    source_run_id: UUID | None = None
    use_source_run_io: bool | None = None
    use_source_run_attachments: list[str] | None = None
    attachments_operations: AttachmentOperations | None = None

    def draft(self) -> ExampleWrite:
        draft = ExampleWrite(
            self.id or uuid4(),
            self.inputs,
            self.outputs,
            self.metadata,
            [self.split] if isinstance(self.split, str) else self.split,
            created_at=self.created_at,
            source_run_id=self.source_run_id,
            use_source_run_io=bool(self.use_source_run_io),
            use_source_run_attachments=self.use_source_run_attachments,
        )
        if operations := self.attachments_operations:
            kept = {(name, name) for name in operations.retain or ()} | (operations.rename or {}).items()
            draft.kept_attachments = {new: old for old, new in kept}
            if len(draft.kept_attachments) < len(kept):
                raise draft.invalid("attachments_operations would give two attachments one name.")
        return draft


def drafts_from_parts(parts: Iterable[FormPart]) -> list[tuple[UUID | None, ExampleWrite]]:
    """Gather the parts `<id>`, `<id>.inputs` and so on into drafts, each with the dataset that it names, if any."""
    fields_by_id: dict[str, dict[str, Any]] = {}
    files_by_id: dict[str, dict[str, ExampleAttachment]] = {}
    seen: set[str] = set()
    for name, data, content_type, _ in parts:
        if name in seen:
            raise Invalid(f"The part {name!r} is sent twice. Does an example ID repeat?")
        seen.add(name)
        example_id, _, field = name.partition(".")
        fields = fields_by_id.setdefault(example_id, {})
        if not field:
            fields |= json_object(data, f"The part {name!r}")
        elif field in ("inputs", "outputs", "attachments_operations"):
            fields[field] = parse_json(data, f"The part {name!r}")
        elif field.startswith("attachment."):
            file = ExampleAttachment(content_type or "application/octet-stream", data)
            files_by_id.setdefault(example_id, {})[field.removeprefix("attachment.")] = file
        else:
            raise Invalid(f"The part {name!r} is not one of an example's.")
    drafts = []
    for example_id, fields in fields_by_id.items():
        example = validate(ExampleFields, fields | {"id": example_id}, example_id)
        draft = example.draft()
        draft.attachments = files_by_id.get(example_id, {})
        drafts.append((example.dataset_id, draft))
    return drafts


def json_object(text: str | bytes, what: str) -> dict[str, Any]:
    if not isinstance(value := parse_json(text, what), dict):
        raise Invalid(f"{what} must be a JSON object.")
    return value


def datasets_json(conn: sa.Connection, datasets: Sequence[Dataset]) -> list[dict[str, Any]]:
    summaries = catalog.summaries(conn, datasets)
    return [
        {
            "id": dataset.id,
            "tenant_id": dataset.workspace_id,
            "name": dataset.name,
            "description": dataset.description,
            "data_type": dataset.data_type,
            "inputs_schema_definition": dataset.inputs_schema,
            "outputs_schema_definition": dataset.outputs_schema,
            "transformations": dataset.transformations,
            "metadata": dataset.metadata,
            "example_count": dataset.example_count,
            "latest_version": dataset.latest_version,
            "version_tags": summaries[dataset.id].tags,
            "session_count": summaries[dataset.id].experiment_count,
            "last_session_start_time": summaries[dataset.id].last_experiment_at,
            "created_at": dataset.created_at,
            "modified_at": dataset.modified_at,
        }
        for dataset in datasets
    ]


def dataset_json(conn: sa.Connection, dataset: Dataset) -> dict[str, Any]:
    return datasets_json(conn, [dataset])[0]


def example_json(server: Server, example: StoredExample) -> dict[str, Any]:
    return {
        "id": example.id,
        "dataset_id": example.dataset_id,
        "inputs": example.inputs,
        "outputs": example.outputs,
        "metadata": example.metadata_with_splits,
        "source_run_id": example.source_run_id,
        "created_at": example.created_at,
        "modified_at": example.modified_at,
        "attachment_urls": {
            f"attachment.{name}": {
                "presigned_url": server.settings.public_url
                + attachments.example_attachment_link(server, example, name),
                "mime_type": file["mime_type"],
            }
            for name, file in example.attachments.items()
        },
    }
