"""Tells when two commits are the same prompt. A new hash, or a change of white space, does not make a new one."""

from dataclasses import asdict
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.gate.statistics.units import without_spaces
from tiebreak.server.prompts import commits
from tiebreak.server.prompts.commits import Commits
from tiebreak.templates import TemplateError, read_manifest

_MOST_REMEMBERED = 10_000
_contents: dict[str, str] = {}
"""By hash, which covers the content and so never goes out of date."""


def content_of(conn: sa.Connection, workspace_id: UUID, held: Commits) -> frozenset[tuple[str, str]]:
    """Return what is equal for the same prompts under any hash."""
    return frozenset((prompt, _content(conn, workspace_id, prompt, commit)) for prompt, commit in held.items())


def have_same_content(conn: sa.Connection, workspace_id: UUID, one: Commits, other: Commits) -> bool:
    if not one or one.keys() != other.keys():
        return False
    return one == other or content_of(conn, workspace_id, one) == content_of(conn, workspace_id, other)


def _content(conn: sa.Connection, workspace_id: UUID, prompt: str, commit: str) -> str:
    if known := _contents.get(commit):
        return known
    if (found := commits.find_commit(conn, workspace_id, prompt, commit)) is None:
        return commit
    try:  # a file, the playground and each SDK write one prompt as different manifests
        template = asdict(read_manifest(found.manifest))
        for message in template["messages"]:
            message.pop("format", None)
    except TemplateError:
        template = jsoncodec.loads(commits.content(found.manifest))
    if len(_contents) >= _MOST_REMEMBERED:
        _contents.clear()
    _contents[commit] = content = jsoncodec.digest(_squeezed(template))
    return content


def _squeezed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _squeezed(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_squeezed(each) for each in value]
    return without_spaces(value) if isinstance(value, str) else value
