"""Which prompt commits a workspace's runs were served, read from the index of labels alone."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import product
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.traces.labels import make_label
from tiebreak.server.traces.projects import Project
from tiebreak.server.traces.store.records import PromptUse, ServedPrompt
from tiebreak.server.traces.store.sql.selection import StoreScope
from tiebreak.server.traces.store.sql.tables import labels, run_labels, runs
from tiebreak.templates.serving import EARLIER_PROMPT


def _also(name: str, value: str) -> sa.Exists:
    other, same = run_labels.alias(), ("project_key", "start_time", "run_key")
    return sa.exists().where(
        other.c.digest == make_label(name, value).digest, *(other.c[column] == run_labels.c[column] for column in same)
    )


def _carrying(project_key: Any, digest: Any, since: datetime) -> list[sa.ColumnElement[bool]]:
    return [run_labels.c.project_key == project_key, run_labels.c.digest == digest, run_labels.c.start_time >= since]


class ServedPrompts(StoreScope):
    def prompt_uses(
        self,
        projects: Sequence[Project],
        prompt: str,
        commits: Collection[str],
        tags: Sequence[str],
        since: datetime,
        most: int,
    ) -> Iterator[PromptUse]:
        recent = sa.select(labels.c.project_key, labels.c.digest, labels.c.value).where(
            labels.c.project_key.in_([each.key for each in self.own(projects)]),
            labels.c.is_tag == sa.false(),
            labels.c.name == "prompt_commit",
            sa.exists().where(*_carrying(labels.c.project_key, labels.c.digest, since)),
        )
        tag_number = sa.case(*((_also("prompt_tag", tag), number) for number, tag in enumerate(tags)))
        for project_key, digest, commit in self.conn.execute(recent).all():
            if commit in commits:
                newest = sa.select(run_labels.c.start_time, tag_number).order_by(run_labels.c.start_time.desc())
                newest = newest.where(*_carrying(project_key, digest, since), _also("prompt_name", prompt))
                for at, number in self.conn.execute(newest.limit(most)):
                    yield PromptUse(commit, None if number is None else tags[number], at)

    def count_served_traces(
        self, projects: Sequence[Project], served: ServedPrompt, since: datetime, most: int, clean: bool
    ) -> int:
        prompt, commit, tag = served
        root, failed = runs.alias(), runs.alias()
        # Adding 0 keeps the databases on the index of traces.
        has_ended = sa.exists().where(
            root.c.trace_id == runs.c.trace_id,
            root.c.project_key + 0 == runs.c.project_key,
            root.c.parent_run_id.is_(None),
            root.c.end_time.is_not(None),
        )
        has_error = sa.exists().where(
            failed.c.trace_id == runs.c.trace_id,
            failed.c.project_key + 0 == runs.c.project_key,
            failed.c.status == "error",
        )
        traces = sa.select(runs.c.trace_id).join_from(run_labels, runs, runs.c.key == run_labels.c.run_key).distinct()
        traces = traces.where(has_ended, ~has_error if clean else has_error).limit(most)
        as_last = (
            make_label("prompt_commit", commit),
            traces.where(_also("prompt_name", prompt), _also("prompt_tag", tag)),
        )
        as_earlier = make_label(EARLIER_PROMPT + prompt, f"{commit}:{tag}"), traces
        found: set[UUID] = set()
        for project, (carried, query) in product(self.own(projects), (as_last, as_earlier)):
            found.update(self.conn.scalars(query.where(*_carrying(project.key, carried.digest, since))))
        return min(len(found), most)
