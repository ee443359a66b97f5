"""Which model providers may receive a workspace's data from the server."""

from urllib.parse import urlsplit
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.errors import Forbidden
from tiebreak.server.models import ModelConnection
from tiebreak.server.privacy import settings

# A provider's name stands for its own service, not for every host that speaks its protocol.
_OWN_HOSTS = {
    "openai": ("api.openai.com",),
    "anthropic": ("api.anthropic.com",),
    "azure": ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
}


def check_destination(conn: sa.Connection, workspace_id: UUID, connection: ModelConnection) -> None:
    allowed = settings.of_workspace(conn, workspace_id).allowed_providers
    host = urlsplit(connection.base_url).hostname or ""
    if allowed is not None and not any(_covers(entry.lower(), host) for entry in allowed):
        raise Forbidden(
            f"This workspace's data may go to {', '.join(allowed) or 'no provider'}, and the connection "
            f"{connection.name!r} leads to {host}. An owner can change that with `tiebreak privacy providers`."
        )


def _covers(entry: str, host: str) -> bool:
    return host == entry or any(f".{host}".endswith(f".{own}") for own in _OWN_HOSTS.get(entry, ()))
