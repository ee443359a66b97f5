"""Request bodies: decompressed within a limit, and parsed without losing users' values."""

import gzip
import io
import sys
import zlib
from typing import Any

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from tiebreak import jsoncodec
from tiebreak.server.core.errors import BadRequest, Invalid, TooLarge
from tiebreak.server.core.settings import MAX_BODY_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["DecodedRequest", "decompress", "parse_json", "zstd"]


def decompress(data: bytes, encoding: str) -> bytes:
    if encoding not in ("gzip", "zstd"):
        raise BadRequest(f"Content-Encoding {encoding!r} is not supported; use gzip or zstd.")
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) if encoding == "gzip" else zstd.ZstdFile(io.BytesIO(data)) as file:
            plain = bytearray()
            while len(plain) <= MAX_BODY_BYTES and (chunk := file.read(2**22)):
                plain += chunk
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise BadRequest(f"The body is not valid {encoding}: {error}") from error
    if len(plain) > MAX_BODY_BYTES:
        raise TooLarge(f"The body is larger than {MAX_BODY_BYTES // 2**20} MiB once decompressed.")
    return bytes(plain)


def parse_json(data: bytes | str, what: str = "The body") -> Any:
    try:
        return jsoncodec.loads(data)
    except ValueError as error:
        raise Invalid(f"{what} is not valid JSON: {error}") from error


class DecodedRequest(Request):
    _plain: bytes | None = None

    async def body(self) -> bytes:
        if self._plain is None:
            sent, encoding = await super().body(), self.headers.get("content-encoding", "identity").lower()
            self._plain = sent if encoding == "identity" else await run_in_threadpool(decompress, sent, encoding)
        return self._plain

    async def json(self) -> Any:
        return parse_json(await self.body())
