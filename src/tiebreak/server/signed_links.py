"""Signatures for links that work without a key."""

import hmac
import os
from datetime import timedelta

import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.db.database import Database
from tiebreak.server.db.tables import secrets
from tiebreak.server.errors import Forbidden


class Signer:
    def __init__(self, db: Database) -> None:
        with db.write() as tx:
            tx.insert_new(secrets, {"name": "links", "value": os.urandom(32)})
            self._secret: bytes = tx.conn.execute(sa.select(secrets.c.value).filter_by(name="links")).scalar_one()

    def sign(self, subject: str, valid_for: timedelta) -> str:
        """Return a URL-safe token that vouches for the subject, such as `attachment/<id>`, until it expires."""
        return self._token(subject, int((clock.now() + valid_for).timestamp()))

    def verify(self, subject: str, token: str) -> None:
        expiry = token.partition(".")[0]
        well_formed = token.isascii() and expiry.isdecimal() and len(expiry) < 16
        if not well_formed or not hmac.compare_digest(token, self._token(subject, int(expiry))):
            raise Forbidden("This link's signature is not valid.")
        if int(expiry) < clock.now().timestamp():
            raise Forbidden("This link has expired. Ask for a new one.")

    def _token(self, subject: str, expiry: int) -> str:
        message = f"{expiry}/{subject}".encode(errors="surrogatepass")
        return f"{expiry}.{hmac.digest(self._secret, message, 'sha256').hex()}"
