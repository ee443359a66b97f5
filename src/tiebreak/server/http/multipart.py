"""Splits a multipart body into its parts, as bytes. Form parsers cap the field count and decode parts as text."""

from msgspec import Struct
from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header

from tiebreak.server.errors import BadRequest


class FormPart(Struct, frozen=True):
    name: str
    data: bytes
    content_type: str | None
    """In lower case, without parameters."""
    filename: str | None


def split_parts(body: bytes, content_type: str) -> list[FormPart]:
    """Return the parts in order. A body that was cut short is refused whole."""
    kind, options = parse_options_header(content_type)
    if kind != "multipart/form-data" or not options.get("boundary"):
        raise BadRequest("Content-Type must be multipart/form-data with a boundary.")
    parts: list[FormPart] = []
    chunks: list[bytes | bytearray] = []
    try:
        with PushMultipartParser(options["boundary"]) as parser:
            for event in parser.parse(body):
                if isinstance(event, MultipartSegment):
                    head, chunks = event, []
                elif event is not None:
                    chunks.append(event)
                else:
                    parts.append(FormPart(head.name or "", b"".join(chunks), head.content_type, head.filename))
    except MultipartError as error:
        raise BadRequest(f"The multipart body cannot be read: {error}") from error
    return parts
