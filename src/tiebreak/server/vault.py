"""Encrypts the secrets that the server must be able to read again, under a key that is never in the database."""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tiebreak.server.context import Server
from tiebreak.server.errors import Conflict

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_VARIABLE = "TIEBREAK_SECRET_KEY"
_SHORTEST = 32
_NONCE_BYTES = 12


class Unreadable(Conflict):
    pass


class Vault:
    """From `server.service(Vault)`. A value opens only for the `purpose` that it was sealed for."""

    def __init__(self, server: Server) -> None:
        self._home = server.settings.home

    def seal(self, value: bytes, purpose: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, value, purpose.encode())

    def open(self, sealed: bytes, purpose: str, what: str) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], purpose.encode())
        except InvalidTag:
            raise Unreadable(
                f"{what} was encrypted with another secret than this server has. Give every replica the same "
                f"{_VARIABLE}, restore secret.key in TIEBREAK_HOME, or save it again."
            ) from None

    @cached_property
    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        secret = (os.environ.get(_VARIABLE) or (_kept_in(self._home) if self._home else "")).strip()
        if len(secret) < _SHORTEST:
            raise Conflict(f"Set {_VARIABLE} on the server to at least {_SHORTEST} random characters.")
        return AESGCM(hashlib.sha256(os.fsencode(secret)).digest())


def _kept_in(home: Path) -> str:
    file = home / "secret.key"
    try:
        if not file.exists():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=home) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(32) + "\n")
                draft.flush()
                os.fsync(draft.fileno())
                file.hardlink_to(draft.name)  # whole or absent, and the first of two writers wins
        return file.read_text()
    except OSError as error:
        raise Conflict(f"Cannot keep a secret in {file}: {error.strerror}. Set {_VARIABLE} instead.") from error
