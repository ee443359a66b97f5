"""Hashing and checking passwords, at a rate that makes guessing useless. Call these outside a transaction."""

import secrets
import threading
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.access.credentials import hashed
from tiebreak.server.access.tables import password_attempts, users_table
from tiebreak.server.db.database import Database
from tiebreak.server.errors import Invalid, TooManyAttempts, Unauthenticated

if TYPE_CHECKING:
    from argon2 import PasswordHasher

MIN_LENGTH = 12

WINDOW = timedelta(minutes=15)
# The limit for an account from anywhere is higher, so that one stranger cannot lock its user out.
MOST_FOR_PAIR, MOST_FOR_ACCOUNT, MOST_FOR_ADDRESS = 10, 50, 100

_NO_MATCH = "That email and password do not match an account."
_hashing = threading.Semaphore(2)  # each hash takes 64 MiB


@cache
def _hasher() -> "PasswordHasher":
    from argon2 import PasswordHasher

    return PasswordHasher()


def hash_password(password: str) -> str:
    if len(password) < MIN_LENGTH:
        raise Invalid(f"password: Use at least {MIN_LENGTH} characters.")
    with _hashing:
        return _hasher().hash(password)


@cache
def _decoy_hash() -> str:
    """Checked for an unknown email, so that the time taken does not tell who has an account."""
    return hash_password(secrets.token_urlsafe())


def matches(password_hash: str | None, password: str) -> bool:
    """This counts no attempt, so it is only for a caller that gets one try."""
    from argon2.exceptions import VerifyMismatchError

    stored = password_hash or _decoy_hash()
    try:
        with _hashing:
            return _hasher().verify(stored, password)
    except VerifyMismatchError:
        return False


def verify(db: Database, email: str, password: str, address: str, refusal: str = _NO_MATCH) -> sa.Row[Any]:
    """Return the user whose password this is."""
    attempt = {"account": hashed(email), "address": address}
    _count_attempt(db, attempt)
    with db.read() as conn:
        user = conn.execute(
            users_table.select().filter_by(email=email).where(users_table.c.password_hash.is_not(None))
        ).first()
    if not matches(user.password_hash if user else None, password) or user is None:
        raise Unauthenticated(refusal)
    with db.write() as tx:
        tx.conn.execute(password_attempts.delete().filter_by(**attempt))
    return user


def _count_attempt(db: Database, attempt: dict[str, Any]) -> None:
    """Counted before it is checked, and in the database, so that neither parallel requests nor replicas add tries."""
    limits = [
        (attempt, MOST_FOR_PAIR),
        ({"account": attempt["account"]}, MOST_FOR_ACCOUNT),
        ({"address": attempt["address"]}, MOST_FOR_ADDRESS),
    ]
    with db.write() as tx:
        tx.lock("password attempts")
        tx.conn.execute(password_attempts.delete().where(password_attempts.c.at < clock.now() - WINDOW))
        counting = sa.select(sa.func.count()).select_from(password_attempts)
        if any(tx.conn.execute(counting.filter_by(**same)).scalar_one() >= most for same, most in limits):
            raise TooManyAttempts("There were too many wrong passwords. Try again in 15 minutes.")
        tx.conn.execute(password_attempts.insert().values(at=clock.now(), **attempt))
