"""Turns the bytes of a file that a person saved into text."""

import re
from dataclasses import dataclass

from charset_normalizer import from_bytes

from tiebreak.files.table import UnreadableFile

CODE_PAGE = "cp1252"
"""Excel's, in the West. Given a choice of code pages, a detector reads a short file's "naïve £5" as "naďve Ł5"."""

_UTF16_READ_AS_BYTES = r"(?s)[\0-\x08].?\0|\0.?[\0-\x08]|\n\0|\0\n|\A\0|\0\Z"
_NO_WESTERN_WORD = "[^\0-\x7f]{5}|[a-zó][¹³¿][a-z]"
_NOT_UTF8 = "[\udc80-\udcff]"


@dataclass(frozen=True)
class DecodedText:
    original: str
    encoding: str

    @property
    def content(self) -> str:
        """Its lines end in \\n."""
        return self.original.replace("\r\n", "\n").replace("\r", "\n")


class WrongEncoding(UnreadableFile):
    def __init__(self, problem: str, likely: str | None = None) -> None:
        advice = f"Save the file as UTF-8, or name its encoding, such as --encoding {likely}."
        super().__init__(f"{problem} {advice if likely else 'Correct that line, and save the file as UTF-8.'}")
        self.problem = problem


def decode(data: bytes, encoding: str | None = None) -> DecodedText:
    """Unless it is named, the encoding is that of a byte-order mark, or UTF-8 if that is valid, or `CODE_PAGE`."""
    if encoding:
        return _decode_as(data, encoding)
    # With no sample to judge, it takes the first that is valid, so odd characters cannot count against UTF-8.
    allowed = ["utf_8", "utf_16", "utf_32", CODE_PAGE]
    match = from_bytes(data, steps=1, chunk_size=0, cp_isolation=allowed, preemptive_behaviour=False).best()
    if match is None:
        raise _not_utf8(data)
    text = DecodedText(str(match).removeprefix("\ufeff"), match.encoding.replace("_", "-"))
    _refuse_garbled(text, data)
    return text


def code_page_remark(encoding: str | None) -> str | None:
    """What to tell someone who named no encoding, if it had to be assumed."""
    note = f"Read the text as {CODE_PAGE}, since it is not UTF-8. If letters look wrong, name another with --encoding."
    return note if encoding == CODE_PAGE else None


def _decode_as(data: bytes, encoding: str) -> DecodedText:
    try:
        return DecodedText(data.decode(encoding).removeprefix("\ufeff"), encoding)
    except UnicodeDecodeError as error:
        line = _line_after(data[: error.start].decode(encoding, "replace"))
        raise WrongEncoding(f"Line {line} is not {encoding.upper()} text.", CODE_PAGE) from error
    except (LookupError, ValueError) as error:
        raise UnreadableFile(f"The file cannot be read in the encoding {encoding!r}: {error}") from error


def _refuse_garbled(text: DecodedText, data: bytes) -> None:
    if "\0" in text.original and (found := re.search(_UTF16_READ_AS_BYTES, text.original)):
        line = _line_after(text.original[: found.start()])
        raise WrongEncoding(f"Line {line} does not look like text: it has NULs, as UTF-16 does.", "utf-16-le")
    if text.encoding == CODE_PAGE:  # in which nearly any bytes are valid
        is_partly_utf8 = not data.decode(errors="ignore").isascii()
        if is_partly_utf8 or re.search(_NO_WESTERN_WORD, text.original):
            raise _not_utf8(data)


def _not_utf8(data: bytes) -> WrongEncoding:
    """No encoding reads a file that is mostly UTF-8, so none is suggested for it."""
    escaped = data.decode(errors="surrogateescape")
    valid, *_ = re.split(_NOT_UTF8, escaped, maxsplit=1)
    problem = f"Line {_line_after(valid)} is not UTF-8 text"
    if re.subn(_NOT_UTF8, "", escaped)[1] <= len(data) - len(escaped):
        return WrongEncoding(f"{problem}, unlike the rest. The file may be cut short, or joined from two.")
    return WrongEncoding(f"{problem}.", "cp1250, cp1251, cp1252 or utf-16-le")


def _line_after(text: str) -> int:
    return 1 + text.count("\n") + text.count("\r") - text.count("\r\n")
