"""Reading and writing the store. Leaving `write()` means committed, on disk and readable."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import sqlalchemy as sa

from tiebreak.server.core import dialects
from tiebreak.server.core.errors import Busy

# Below the SDK's ten-second ingestion timeout, so that it hears "retry" rather than nothing.
_WRITER_WAIT_SECONDS = 8

Listener = Callable[..., None]
Result = TypeVar("Result")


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
        self._urgent_writes = 0
        self._urgency = threading.Condition()
        self.listeners: dict[type, list[Listener]] = {}
        self.subscribers: dict[str, list[Callable[[], None]]] = {}
        self.busy_lanes: frozenset[str] = frozenset()
        """Those in which this replica was running a job when its worker last looked."""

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
    def write_urgently(self) -> Iterator[Transaction]:
        """Like `write`, but cuts short whatever `write_giving_way` is running."""
        with self._urgency:
            self._urgent_writes += 1
        try:
            with self.write() as tx:
                yield tx
        finally:
            with self._urgency:
                self._urgent_writes -= 1
                self._urgency.notify_all()

    def write_giving_way(self, work: Callable[[Transaction], Result]) -> Result:
        """Run a write that may be long. On SQLite, an urgent one undoes it and goes first, and then it starts again."""

        def is_in_the_way() -> bool:
            return self._urgent_writes > 0 and not self.is_shared

        while True:
            with self._urgency:
                self._urgency.wait_for(lambda: not is_in_the_way(), _WRITER_WAIT_SECONDS)
            with suppress(dialects.Interrupted), self.write() as tx, dialects.interrupted_when(tx.conn, is_in_the_way):
                return work(tx)

    def run_outside_transaction(self, *statements: str) -> Any:
        """Run commands such as VACUUM in the writer's turn, and return the first value that the last one gives."""
        with self._write_turn, self._writer.connect().execution_options(isolation_level="AUTOCOMMIT") as conn:
            try:
                *_, result = map(conn.exec_driver_sql, statements)
                return result.scalar() if result.returns_rows else None
            finally:
                conn.invalidate()  # the pool would put SQLite's connection back into the driver's own mode

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()
