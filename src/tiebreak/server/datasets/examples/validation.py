"""Brings examples into the shape that their dataset asks for, or refuses them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import sqlalchemy as sa

from tiebreak.server.datasets.catalog import Dataset
from tiebreak.server.datasets.examples import reading
from tiebreak.server.datasets.examples.drafts import ExampleWrite, fill_from_runs
from tiebreak.server.datasets.examples.reading import StoredExample
from tiebreak.server.datasets.examples.transformations import transform, transformations_of
from tiebreak.server.errors import Invalid

if TYPE_CHECKING:
    from tiebreak.server.datasets.examples.json_schemas import ExampleSchema


def conform_examples(conn: sa.Connection, dataset: Dataset, drafts: Sequence[ExampleWrite]) -> None:
    """Fill the drafts from their source runs, transform them and validate them, in place."""
    steps, schemas = transformations_of(dataset), _schemas(dataset)
    run_tools = fill_from_runs(conn, dataset.workspace_id, drafts, find_tools=bool(steps))
    for draft in drafts if steps or schemas else ():
        transform(dataset, steps, draft, run_tools.get(draft.id))
        if problem := _problem(schemas, draft):
            raise draft.invalid(problem)


def check_settings(conn: sa.Connection, dataset: Dataset) -> None:
    """Refuse schemas or transformations that are malformed, and schemas that the current examples break."""
    transformations_of(dataset)
    if (schemas := _schemas(dataset)) and dataset.latest_version:
        for example in reading.stream_examples(conn, dataset.id, dataset.latest_version):
            if problem := _problem(schemas, example):
                raise Invalid(f"The example {example.id} would break the new schema, so edit it first: {problem}")


def _schemas(dataset: Dataset) -> dict[str, "ExampleSchema"]:
    definitions = {"inputs": dataset.inputs_schema, "outputs": dataset.outputs_schema}
    if not any(definitions.values()):
        return {}
    from tiebreak.server.datasets.examples.json_schemas import ExampleSchema

    return {section: ExampleSchema(section, definition) for section, definition in definitions.items() if definition}


def _problem(schemas: dict[str, "ExampleSchema"], example: ExampleWrite | StoredExample) -> str | None:
    for section, schema in schemas.items():
        if (value := getattr(example, section)) is not None and (problem := schema.problem(value)):
            return problem
    return None
