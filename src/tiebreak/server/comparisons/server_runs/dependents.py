"""What the server's runner calls through a model connection."""

from collections.abc import Iterator
from contextlib import suppress

import sqlalchemy as sa

from tiebreak.errors import TiebreakError
from tiebreak.llm.spec import ModelSpec
from tiebreak.server.access.roles import Principal
from tiebreak.server.core.dependents import Dependents, Doomed
from tiebreak.server.models import connections
from tiebreak.server.models.calling import choose
from tiebreak.server.policies.store import list_policies
from tiebreak.server.prompts import commits, moves
from tiebreak.templates import read_manifest


def find(conn: sa.Connection, who: Principal, doomed: Doomed) -> Iterator[Dependents]:
    if doomed.kind != "connection":
        return
    stored, tags, releases = connections.find_all(conn, who.workspace_id), [], set()
    for tag in moves.list_tags(conn, who.workspace_id):
        with suppress(TiebreakError):  # it cannot be run as it is, so it loses nothing
            model = read_manifest(commits.resolve(conn, who.workspace_id, tag.prompt, tag.commit).manifest).model
            if model and choose(stored, model).id == doomed.id:
                tags.append(f"{tag.prompt}:{tag.tag}")
    for each in list_policies(conn, who.workspace_id):
        for callee in () if each.policy.needs_code else each.policy.scorers:
            with suppress(TiebreakError):
                if callee.model and choose(stored, ModelSpec.parse(callee.model, **callee.options)).id == doomed.id:
                    releases.add(each.release)
    yield Dependents("Prompts that the server runs through it", tags)
    yield Dependents("Policies whose judges the server calls through it", sorted(releases))
