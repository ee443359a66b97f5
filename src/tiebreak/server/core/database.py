"""Reading and writing the store. Leaving `write()` means committed, on disk and readable."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from tiebreak.server.core import dialects
from tiebreak.server.core.errors import Busy

# Below the SDK's ten-second ingestion timeout, so that it hears "retry" rather than nothing.
_WRITER_WAIT_SECONDS = 8

Listener = Callable[..., None]


@dataclass
class Transaction:
    conn: sa.Connection
    db: "Database"
    _on_commit: list[Callable[[], None]] = field(default_factory=list)
    _on_rollback: list[Callable[[], None]] = field(default_factory=list)

    def lock(self, *name: object) -> None:
        """Keep out, until this transaction ends, every other that locks the same name."""
        dialects.lock(self.conn, "/".join(map(str, name)))

    def emit(self, event: object) -> None:
        """Call later features' listeners inside this transaction. One that raises vetoes all of it."""
        for listener in self.db.listeners.get(type(event), ()):
            listener(self, event)

    def on_commit(self, action: Callable[[], None]) -> None:
        self._on_commit.append(action)

    def on_rollback(self, action: Callable[[], None]) -> None:
        self._on_rollback.append(action)


class Database:
    def __init__(self, url: str) -> None:
        self.url = dialects.parse_url(url)
        self._reader, self._writer = dialects.create_engines(self.url)
        self.is_shared = not dialects.is_sqlite(self._writer)
        """Whether other replicas may write to it too."""
        self._write_turn = threading.Semaphore(16 if self.is_shared else 1)
        self.listeners: dict[type, list[Listener]] = {}
        self.subscribers: dict[str, list[Callable[[], None]]] = {}

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._reader.connect() as conn:
            yield conn

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        if not self._write_turn.acquire(timeout=_WRITER_WAIT_SECONDS):
            raise Busy("The store is behind on writes. Try again in a moment.")
        afterwards: list[Callable[[], None]] = []
        try:
            with self._writer.begin() as conn:
                tx = Transaction(conn, self)
                afterwards = tx._on_rollback
                yield tx
            afterwards = tx._on_commit
        finally:
            self._write_turn.release()
            for action in afterwards:
                action()

    @contextmanager
    def outside_transaction(self) -> Iterator[Callable[[str], list[Any]]]:
        """Yield a way to run SQLite's own commands, which refuse to run in a transaction, in the writer's turn."""
        with self._write_turn, closing(self._writer.raw_connection()) as driver:

            def execute(statement: str) -> list[Any]:
                try:
                    cursor = driver.cursor()
                    cursor.execute(statement)
                    return list(cursor.fetchall())
                except sqlite3.OperationalError as error:
                    raise Busy(f"The store could not be compacted: {error}.") from error

            yield execute

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()
