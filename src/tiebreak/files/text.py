"""Turns the bytes of a file that a person saved into text."""

import io
from typing import NamedTuple

import chardet

from tiebreak.errors import TiebreakError

# One code page to a script. Given a choice of Latin ones, a detector reads a short file's "naïve £5" as "naďve Ł5".
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030"),
)


class Text(NamedTuple):
    content: str
    """Its lines end in \\n."""
    encoding: str


def decode(data: bytes, encoding: str | None = None) -> Text:
    encoding = (
        encoding
        or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS, compat_names=False)["encoding"]
    )
    if not encoding:
        raise TiebreakError("This does not look like text. If it is, save it as UTF-8 with a byte-order mark.")
    try:
        return Text(io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff"), encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TiebreakError(f"Line {line} is not {encoding.upper()} text. Save the file again as UTF-8.") from error
    except (LookupError, ValueError) as error:
        raise TiebreakError(f"The file cannot be read in the encoding {encoding!r}: {error}") from error
