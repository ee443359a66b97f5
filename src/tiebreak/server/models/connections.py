"""A workspace's model connections: where the server may call models, and with which key."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import cast
from uuid import UUID

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from tiebreak.errors import TiebreakError, did_you_mean
from tiebreak.llm import endpoint
from tiebreak.llm.spec import ModelSpec
from tiebreak.server import clock
from tiebreak.server.access import Principal, record_audit
from tiebreak.server.context import Server
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Conflict, Invalid, NotFound
from tiebreak.server.http.stale_edits import SeenState
from tiebreak.server.models.schemas import ModelConnectionReply, ModelConnectionRequest
from tiebreak.server.models.tables import model_connections as table
from tiebreak.server.outbound.guard import Outbound
from tiebreak.server.vault import Vault


class ConnectionSecrets(Struct):
    key: str = ""
    headers: dict[str, str] = {}


@dataclass(frozen=True)
class ModelConnection:
    id: UUID
    workspace_id: UUID
    name: str
    provider: str
    base_url: str
    api_version: str | None
    is_default: bool
    models: list[str]
    prices: dict[str, float | None] | None
    has_key: bool
    header_names: list[str]
    updated_at: datetime
    sealed: bytes = field(repr=False)

    @property
    def at_own_url(self) -> bool:
        return same_url(self.base_url, endpoint.own_url(self.provider))

    def shown(self) -> ModelConnectionReply:
        return cast(ModelConnectionReply, {name: getattr(self, name) for name in ModelConnectionReply.__annotations__})

    def secrets(self, server: Server) -> ConnectionSecrets:
        if not (self.has_key or self.header_names):
            return ConnectionSecrets()
        purpose = _vault_purpose(self.workspace_id, self.base_url)
        opened = server.service(Vault).open(self.sealed, purpose, f"The key of the model connection {self.name!r}")
        return msgspec.json.decode(opened, type=ConnectionSecrets)


def same_url(one: str, other: str) -> bool:
    return one.rstrip("/") == other.rstrip("/")


def _vault_purpose(workspace_id: UUID, base_url: str) -> str:
    """Binds a key to its URL, so that not even an edit of the database can send it elsewhere."""
    return f"model/{workspace_id}/{base_url}"


def list_model_connections(conn: sa.Connection, workspace_id: UUID) -> list[ModelConnection]:
    query = sa.select(*(table.c[each.name] for each in fields(ModelConnection))).filter_by(workspace_id=workspace_id)
    return sorted((ModelConnection(*row) for row in conn.execute(query)), key=lambda each: each.name)


def connection_named(connections: list[ModelConnection], name: str) -> ModelConnection:
    by_name = {each.name: each for each in connections}
    if name not in by_name:
        raise NotFound(f"There is no model connection named {name!r}.{did_you_mean(name, by_name)}")
    return by_name[name]


def save(server: Server, who: Principal, wanted: ModelConnectionRequest, seen: SeenState) -> ModelConnection:
    """Create or replace the connection of this name. Opens its own transaction, after the slow look-up of the host."""
    base_url = (wanted.base_url or "").strip().rstrip("/") or endpoint.own_url(wanted.provider)
    _check(wanted, base_url)
    if not same_url(base_url, endpoint.own_url(wanted.provider)):
        server.service(Outbound).check(base_url)
    with server.db.write() as tx:
        tx.lock("model connections", who.workspace_id)
        before = next(
            (each for each in list_model_connections(tx.conn, who.workspace_id) if each.name == wanted.name), None
        )
        seen.check(before and before.shown())
        if before and wanted.is_new:
            raise Conflict(f"name: There is already a connection named {wanted.name!r}.")
        secrets = _secrets_after(server, wanted, base_url, before)
        public = msgspec.to_builtins(wanted) | {"base_url": base_url, "prices": msgspec.to_builtins(wanted.prices)}
        public = {name: value for name, value in public.items() if name not in ("key", "headers", "is_new")}
        public |= {"has_key": bool(secrets.key), "header_names": list(secrets.headers)}
        sealed = server.service(Vault).seal(msgspec.json.encode(secrets), _vault_purpose(who.workspace_id, base_url))
        ours = table.c.workspace_id == who.workspace_id
        if wanted.is_default:
            tx.conn.execute(table.update().where(ours, table.c.provider == wanted.provider).values(is_default=False))
        write = table.update().where(ours, table.c.name == wanted.name) if before else table.insert()
        tx.conn.execute(write.values(workspace_id=who.workspace_id, sealed=sealed, updated_at=clock.now(), **public))
        record_audit(tx, who, "model.save", wanted.name, **public, key_changed=wanted.key is not None)
        return connection_named(list_model_connections(tx.conn, who.workspace_id), wanted.name)


def _check(wanted: ModelConnectionRequest, base_url: str) -> None:
    if not base_url:
        raise Invalid("base_url: Azure needs the URL of your resource, such as https://NAME.openai.azure.com.")
    if "?" in base_url or "#" in base_url:
        raise Invalid("base_url: It is shown to every member, so it takes no query. Put a token in a header.")
    if wanted.prices and not all(price is None or 0 <= price < 1e9 for price in msgspec.structs.astuple(wanted.prices)):
        raise Invalid("prices: A price is a number of dollars per million tokens, zero or more.")
    if any("${" in value for value in (wanted.headers or {}).values()):
        raise Invalid("headers: The server fills nothing in from its environment. Give the value itself.")
    try:
        endpoint.resolve(ModelSpec(wanted.provider, "MODEL", base_url, headers=wanted.headers or {}), wanted.key or "")
    except TiebreakError as error:
        raise Invalid(str(error)) from None


def _secrets_after(
    server: Server, wanted: ModelConnectionRequest, base_url: str, before: ModelConnection | None
) -> ConnectionSecrets:
    keeps_key = before is not None and before.has_key and wanted.key is None
    keeps_headers = before is not None and bool(before.header_names) and wanted.headers is None
    kept = ConnectionSecrets()
    if before and (keeps_key or keeps_headers):
        if (before.provider, before.base_url) != (wanted.provider, base_url):
            what = "key" if keeps_key else "headers"
            raise Invalid(f"{what}: A secret goes only to the URL that it was saved for. Enter the {what} again.")
        kept = before.secrets(server)
    return ConnectionSecrets(
        kept.key if keeps_key else (wanted.key or "").strip(), kept.headers if keeps_headers else wanted.headers or {}
    )


def remove(tx: Transaction, who: Principal, name: str, seen: SeenState) -> None:
    tx.lock("model connections", who.workspace_id)
    gone = connection_named(list_model_connections(tx.conn, who.workspace_id), name)
    seen.check(gone.shown())
    tx.conn.execute(table.delete().filter_by(workspace_id=who.workspace_id, name=name))
    record_audit(tx, who, "model.delete", name, provider=gone.provider, base_url=gone.base_url)
