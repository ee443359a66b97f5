"""What an operator chooses when starting a server."""

from dataclasses import dataclass

MAX_BODY_BYTES = 256 * 2**20
"""The most that one request may carry, before and after decompression."""

MAX_NESTING = 500
"""How deep a stored JSON value may be."""


@dataclass(frozen=True)
class Settings:
    database_url: str
    public_url: str
