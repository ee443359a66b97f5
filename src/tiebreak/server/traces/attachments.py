"""The signed links by which the SDKs fetch a run's files, without a key."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import timedelta
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.context import Server
from tiebreak.server.errors import NotFound
from tiebreak.server.traces.store import RunStore, run_store
from tiebreak.server.traces.store.interface import RunAttachment

ATTACHMENT_LINK_LIFETIME = timedelta(hours=24)
_NO_WORKSPACE = UUID(int=0)


def attachment_links(
    server: Server, store: RunStore, run_keys: Collection[int]
) -> Mapping[int, dict[str, tuple[str, str]]]:
    """Return each run's files by name, each as the path of its link and its media type."""
    found: dict[int, dict[str, tuple[str, str]]] = defaultdict(dict)
    for file in store.list_attachments(run_keys):
        token = server.signer.sign(f"run-attachment/{file.id}", ATTACHMENT_LINK_LIFETIME)
        found[file.run_key][file.name] = f"/run-attachments/{file.id}?token={token}", file.mime_type
    return found


def follow_link(server: Server, conn: sa.Connection, file_id: UUID, token: str) -> RunAttachment:
    server.signer.verify(f"run-attachment/{file_id}", token)
    if file := run_store(conn, _NO_WORKSPACE).find_linked_attachment(file_id):
        return file
    raise NotFound("This attachment was deleted.")
