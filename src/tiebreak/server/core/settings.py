"""What an operator chooses when starting a server."""

from dataclasses import dataclass

MAX_BODY_BYTES = 256 * 2**20
"""The most that one request may carry, before and after decompression."""


@dataclass(frozen=True)
class Settings:
    database_url: str
    public_url: str
