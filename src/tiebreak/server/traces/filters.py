"""Compiles the filter language to SQL conditions on runs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.llm.reported_usage import Usage
from tiebreak.server.core import bulk
from tiebreak.server.core.bodies import parse_json
from tiebreak.server.core.errors import Invalid
from tiebreak.server.core.filter_language import And, Comparison, Filter, Not, Or, Search
from tiebreak.server.core.word_index import words_in
from tiebreak.server.feedback.tables import feedback
from tiebreak.server.traces import comparisons, rows, search
from tiebreak.server.traces.comparisons import compare, negated
from tiebreak.server.traces.labels import LONGEST_NAME, label, leaves, value_text
from tiebreak.server.traces.tables import labels, run_bodies, run_labels

MOST_BODIES_READ = 50_000
IS_ERROR = sa.literal_column("'error'", sa.Text)  # SQLite uses a partial index only for a literal

Condition = sa.ColumnElement[bool]

_COLUMNS: dict[str, comparisons.Reader] = {
    **dict.fromkeys(("name", "run_type", "status", "thread_id"), value_text),
    **dict.fromkeys(("id", "trace_id", "parent_run_id", "reference_example_id"), comparisons.read_uuid),
    **dict.fromkeys(("start_time", "end_time", "first_token_time"), comparisons.read_time),
    **dict.fromkeys(Usage._fields[:-1], comparisons.read_number),
}
_FAMILIES = {
    **{f"{family}_{part}": family for family in ("metadata", "input", "output") for part in ("key", "value")},
    **{f"feedback_{part}": "feedback" for part in ("key", "score", "value", "source")},
}
_OTHER_FIELDS = ("latency", "is_root", "error", "tags", "metadata", "inputs", "outputs")


@dataclass(frozen=True)
class RunFilters:
    conn: sa.Connection
    workspace_id: UUID
    project_keys: Collection[int]
    runs: sa.FromClause
    """The table or an alias of it."""
    scope: Sequence[Condition]
    """What is already known to hold, which spares conditions on inputs and outputs from reading other runs."""
    feedback_from: datetime | None = None
    feedback_before: datetime | None = None

    def compile(self, node: Filter) -> Condition:
        match node:
            case Search(text):
                return self._search(text)
            case Not(part):
                return negated(self.compile(part))
            case Or(parts):
                return sa.or_(*map(self.compile, parts))
        conditions: list[Condition] = []
        for group in sorted(conjuncts(node), key=lambda group: any(map(_reads_bodies, group))):
            narrowed = replace(self, scope=[*self.scope, *conditions])
            conditions.append(narrowed._conjunct(group))
        return sa.and_(*conditions)

    def carries(self, digest: int) -> Condition:
        one, run = run_labels.alias(), self.runs.c
        same_run = (one.c.project_key == run.project_key, one.c.start_time == run.start_time, one.c.run_key == run.key)
        return sa.exists().where(one.c.digest == digest, *same_run).correlate_except(one)

    def _conjunct(self, group: list[Filter]) -> Condition:
        if not isinstance(first := group[0], Comparison):
            return self.compile(first)
        if digests := digests_needed(group):
            return sa.and_(*map(self.carries, digests))
        entry = [each for each in group if isinstance(each, Comparison)]
        match _FAMILIES.get(first.field):
            case "metadata":
                return self._labelled(~labels.c.is_tag, *map(_label_condition, entry))
            case "feedback":
                return self._feedback(entry)
            case "input" | "output" as side:
                return self._bodies(lambda body: _has_entry(body.get(f"{side}s") or {}, entry))
        return self._field(first)

    def _field(self, node: Comparison) -> Condition:
        run, field, name = self.runs.c, node.field, node.operator
        if field in ("run_type", "status"):
            lowered = tuple(each.lower() if isinstance(each, str) else each for each in comparisons.listed(node))
            node = replace(node, value=lowered if name == "in" else lowered[0])
        if field == "error" and isinstance(node.value, bool) and name in ("eq", "neq"):
            return self._field(Comparison("eq" if node.value == (name == "eq") else "neq", "status", "error"))
        if node == Comparison("eq", "status", "error"):
            return run.status == IS_ERROR
        if field in _COLUMNS:
            is_figure = _COLUMNS[field] is comparisons.read_number
            return compare(sa.cast(run[field], sa.Double) if is_figure else run[field], node, _COLUMNS[field])
        match field, name:
            case "latency", _:
                micros = sa.cast(run.end_time.op("-")(run.start_time), sa.Double)
                return compare(micros, node, comparisons.read_duration)
            case "is_root", "eq" | "neq" if isinstance(node.value, bool):
                return run.parent_run_id.is_(None) if node.value == (name == "eq") else run.parent_run_id.is_not(None)
            case "error", _:
                error = sa.select(run_bodies.c.error).where(run_bodies.c.run_key == run.key)
                return compare(error.correlate_except(run_bodies).scalar_subquery(), node)
            case "tags", "neq" | "notlike":
                return negated(self.compile(replace(node, operator="eq" if name == "neq" else "like")))
            case "tags", "in" | "like":
                return self._labelled(labels.c.is_tag, compare(labels.c.value, node))
            case "metadata", "exists":
                key = str(node.value)[:LONGEST_NAME]
                nested = sa.func.substr(labels.c.name, 1, len(key) + 1, type_=labels.c.name.type) == f"{key}."
                return self._labelled(~labels.c.is_tag, (labels.c.name == key) | nested)
            case "metadata", "has":  # of {}, since any pair gives a digest
                return sa.true()
            case "inputs" | "outputs", "like" | "notlike":
                return self._bodies(lambda body: comparisons.holds(node, jsoncodec.dumps(body.get(field)).decode()))
        if field in _OTHER_FIELDS:
            raise comparisons.unsupported(node)
        known = ", ".join(sorted([*_COLUMNS, *_FAMILIES, *_OTHER_FIELDS]))
        raise Invalid(f"The filter names the field {field[:100]!r}, which runs do not have. They have: {known}.")

    def _search(self, text: str) -> Condition:
        if not (words := words_in(text)):
            return sa.false() if text.strip() else sa.true()
        return search.has_words(self.conn, self.workspace_id, self.project_keys, self.runs.c.key, words)

    def _labelled(self, *conditions: Condition) -> Condition:
        digests = sa.select(labels.c.digest).where(bulk.among(labels.c.project_key, self.project_keys), *conditions)
        carriers = sa.select(run_labels.c.run_key).where(bulk.among(run_labels.c.project_key, self.project_keys))
        return self.runs.c.key.in_(carriers.where(run_labels.c.digest.in_(digests)))

    def _feedback(self, entry: list[Comparison]) -> Condition:
        columns: dict[str, tuple[sa.ColumnElement[Any], comparisons.Reader]] = {
            "feedback_key": (feedback.c.key, value_text),
            "feedback_score": (feedback.c.score, comparisons.read_number),
            "feedback_value": (feedback.c.label, value_text),
            "feedback_source": (feedback.c.source_type, value_text),
        }
        conditions = [compare(columns[each.field][0], each, columns[each.field][1]) for each in entry]
        if self.feedback_from:
            conditions.append(feedback.c.modified_at >= self.feedback_from)
        if self.feedback_before:
            conditions.append(feedback.c.modified_at < self.feedback_before)
        its_own = (feedback.c.run_id == self.runs.c.id, feedback.c.workspace_id == self.workspace_id)
        return sa.exists().where(*its_own, *conditions).correlate_except(feedback)

    def _bodies(self, test: Callable[[dict[str, Any]], bool]) -> Condition:
        """Bodies are compressed, so the database cannot look inside them."""
        candidates = self.conn.scalars(sa.select(self.runs.c.key).where(*self.scope).limit(MOST_BODIES_READ + 1)).all()
        if len(candidates) > MOST_BODIES_READ:
            raise Invalid(
                f"A condition on inputs or outputs can read at most {MOST_BODIES_READ:,} runs. "
                'Narrow the query by time or name, or add search("words"), which is indexed.'
            )
        query = sa.select(run_bodies.c.run_key, run_bodies.c.body).where(bulk.among(run_bodies.c.run_key, candidates))
        with self.conn.execute(query.execution_options(yield_per=200)) as found:
            return bulk.among(self.runs.c.key, [key for key, body in found if test(rows.read_body(body))])


def conjuncts(node: Filter) -> list[list[Filter]]:
    """Split what must all hold into groups. A group of several is the conditions on one key and its value."""
    groups: list[list[Filter]] = []
    latest: dict[str, list[Filter]] = {}
    for part in node.parts if isinstance(node, And) else (node,):
        if isinstance(part, And):
            groups += conjuncts(part)
        elif isinstance(part, Comparison) and (family := _FAMILIES.get(part.field)):
            group = latest.get(family)
            # A second key begins a second entry, as no entry could have both.
            if group is None or (_names_key(part) and any(map(_names_key, group))):
                groups.append(group := [])
                latest[family] = group
            group.append(part)
        else:
            groups.append([part])
    return groups


def digests_needed(group: list[Filter]) -> list[int]:
    """Return the labels that a run must carry, if that is all the group asks."""
    match group:
        case [Comparison("has" | "eq", "tags", tag)]:
            return [label(None, value_text(tag)).digest]
        case [Comparison("has", "metadata", text)]:
            if not isinstance(wanted := parse_json(str(text), "The value of has(metadata, …)"), dict):
                raise Invalid("""has(metadata, …) takes a JSON object, such as '{"key": "value"}'.""")
            pairs = [pair for name, value in wanted.items() for pair in leaves(name, value)]
            if len(pairs) > 50:
                raise Invalid("has(metadata, …) takes at most 50 values.")
            return [label(*pair).digest for pair in pairs]
        case [Comparison("eq", "metadata_key", key), Comparison("eq", "metadata_value", value)] | [
            Comparison("eq", "metadata_value", value),
            Comparison("eq", "metadata_key", key),
        ]:
            return [label(value_text(key), value_text(value)).digest]
    return []


def _names_key(node: Filter) -> bool:
    return isinstance(node, Comparison) and node.field.endswith("_key") and node.operator == "eq"


def _reads_bodies(node: Filter) -> bool:
    match node:
        case Not(part):
            return _reads_bodies(part)
        case And(parts) | Or(parts):
            return any(map(_reads_bodies, parts))
    return isinstance(node, Comparison) and node.field.startswith(("input", "output"))


def _label_condition(node: Comparison) -> Condition:
    if node.field == "metadata_key":
        return compare(labels.c.name, node)
    if node.operator not in comparisons.ORDERINGS:
        return compare(labels.c.value, replace(node, value="null") if node.value is None else node)
    return compare(labels.c.number, node, comparisons.read_number)


def _has_entry(values: dict[str, Any], entry: list[Comparison]) -> bool:
    return any(
        all(comparisons.holds(each, key if each.field.endswith("_key") else text) for each in entry)
        for name, value in values.items()
        for key, text in leaves(name, value)
    )
