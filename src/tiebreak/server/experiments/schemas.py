"""The `example_filter` of a query for experiment runs: conditions on examples' reference outputs."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from tiebreak import jsoncodec


class OutputKeyTest(BaseModel):
    operator: Literal["eq", "neq", "contains", "not_contains", "in"]
    value: str | Annotated[list[str], Field(max_length=100)]

    @model_validator(mode="after")
    def _fit(self) -> Self:
        if isinstance(self.value, list) != (self.operator == "in"):
            raise ValueError("in takes a list of key paths, and the other operators take one")
        return self

    def matches(self, path: str) -> bool:
        if isinstance(self.value, list):
            return path in self.value
        found = path == self.value if self.operator in ("eq", "neq") else self.value in path
        return found == (self.operator in ("eq", "contains"))


class OutputValueTest(BaseModel):
    operator: Literal["contains", "not_contains"]
    value: Annotated[str, Field(min_length=1, max_length=512)]


class OutputCondition(BaseModel):
    key: OutputKeyTest | None = None
    value: OutputValueTest | None = None

    def holds(self, leaves: list[tuple[str, str]]) -> bool:
        texts = [text for path, text in leaves if self.key is None or self.key.matches(path)]
        if self.key and not texts:
            return False
        if self.value is None:
            return True
        wanted = self.value.value.casefold()
        return any(wanted in text for text in texts) == (self.value.operator == "contains")


class OutputFilter(BaseModel):
    outputs: Annotated[list[OutputCondition], Field(min_length=1, max_length=20)]

    def keeps(self, outputs: dict[str, Any] | None) -> bool:
        leaves = list(_leaves(outputs or {}))
        return all(condition.holds(leaves) for condition in self.outputs)


def _leaves(outputs: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each plain value's dotted path and lower-case text. A list's items share the list's path."""
    pending = list(outputs.items())
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict):
            pending += [(f"{path}.{key}", each) for key, each in value.items()]
        elif isinstance(value, list):
            pending += [(path, each) for each in value]
        else:
            yield path, jsoncodec.as_text(value).casefold()
