"""One process at a time owns a SQLite store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from tiebreak.errors import TiebreakError


class StoreInUse(TiebreakError):
    pass


@contextmanager
def lock_database_file(database: Path, wait_seconds: float) -> Iterator[None]:
    lock = filelock.FileLock(f"{database}.lock")
    try:
        lock.acquire(timeout=wait_seconds)
        database.touch(mode=0o600)
    except filelock.Timeout:
        raise StoreInUse(
            f"Another Tiebreak process is using {database}. Stop it, or give this one another TIEBREAK_HOME or --db."
        ) from None
    except OSError as error:
        raise TiebreakError(f"Cannot open the database {database}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
