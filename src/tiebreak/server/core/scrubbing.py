"""Makes deleted data leave a SQLite store's files. PostgreSQL's autovacuum has that job there."""

from datetime import timedelta
from uuid import UUID

from tiebreak.server.core import dialects, jobs
from tiebreak.server.core.database import Database, Transaction
from tiebreak.server.core.errors import Busy
from tiebreak.server.core.word_index import word_indexes

SCRUB_JOB = "core.scrub"
LARGEST_REWRITTEN = 256 * 2**20
"""Rewriting holds up every write, and for a larger file would outlast the SDKs' patience."""
_WAIT_FOR_READERS = 3000  # milliseconds, during which writes wait too


def scrub(db: Database, at_any_size: bool = False) -> bool:
    """Return whether the file was rewritten, which also clears what SQLite left behind in pages that are in use."""
    if (file := dialects.sqlite_file(db.url)) is None:
        return False
    with db.read() as conn:
        indexes = word_indexes(conn)
    for index in indexes:
        index.drop_removed_words(db)
    rewrite = at_any_size or file.stat().st_size <= LARGEST_REWRITTEN
    if rewrite:
        db.run_outside_transaction("VACUUM")
    if db.run_outside_transaction(f"PRAGMA busy_timeout={_WAIT_FOR_READERS}", "PRAGMA wal_checkpoint(TRUNCATE)"):
        raise Busy("A long read keeps SQLite's log from being emptied.")
    return rewrite


def scrub_later(tx: Transaction, workspace_id: UUID, delay: timedelta) -> None:
    if not tx.db.is_shared:
        jobs.enqueue(tx, workspace_id, SCRUB_JOB, None, delay, lane=SCRUB_JOB)


def scrub_in_job(job: jobs.Job) -> None:
    job.gather(10_000)
    scrub(job.db)
