"""Brings a store's schema up to this version, in one transaction."""

from pathlib import Path

import sqlalchemy as sa

from tiebreak.errors import TiebreakError
from tiebreak.server.db.database import Database, Transaction

_FOLDER = Path(__file__).with_name("migrations")


def known_revisions() -> list[str]:
    # Revisions are the files' leading numbers, so an up-to-date store starts without importing Alembic.
    return sorted(file.name.partition("_")[0] for file in (_FOLDER / "versions").glob("[0-9]*.py"))


def upgrade(db: Database) -> None:
    with db.write() as tx:
        upgrade_in(tx)


def upgrade_in(tx: Transaction) -> None:
    known = known_revisions()
    tx.lock("migrations")
    current = revision(tx.conn)
    if current == known[-1]:
        return
    if current is not None and current not in known:
        raise TiebreakError(
            f"This store (format {current}) was written by a newer Tiebreak; this one reads up to {known[-1]}. "
            "It was left untouched. Upgrade Tiebreak to open it."
        )
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx.conn})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")


def revision(conn: sa.Connection) -> str | None:
    if not sa.inspect(conn).has_table("alembic_version"):
        return None
    return conn.execute(sa.text("SELECT version_num FROM alembic_version")).scalar()
