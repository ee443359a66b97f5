"""Word diffs whose time is bounded, whatever the input."""

import re
from collections.abc import Iterator

from msgspec import Struct
from rapidfuzz.distance import Indel

# A template's variable and a decimal number each count as one word.
_WORD = re.compile(r"\{{1,3}\w+\}{1,3}|\d+\.\d+|\w+|\s+|.", re.DOTALL)
# The table of a longest common subsequence takes one bit for each pair of items: here 25 MB and about 50 ms.
_MOST_PAIRS = 200_000_000
_MOST_CHARACTERS = 200_000
_CONTEXT = 240


class DiffPiece(Struct, frozen=True):
    old: str
    new: str
    """Equal to `old` where nothing changed."""


def compare(old: str, new: str) -> list[DiffPiece]:
    """Joining every `old` gives the old text, and every `new` the new. Long texts are compared by line first."""
    if old == new:
        return [DiffPiece(old, new)]
    if len(old) + len(new) < 20_000:
        return _merged(_align(_WORD.findall(old), _WORD.findall(new)))
    pieces: list[DiffPiece] = []
    room = _MOST_CHARACTERS
    for block in _merged(_align(old.splitlines(keepends=True), new.splitlines(keepends=True))):
        if block.old != block.new and (size := len(block.old) + len(block.new)) <= room:
            room -= size
            pieces += _align(_WORD.findall(block.old), _WORD.findall(block.new))
        else:
            pieces.append(block)
    return _merged(iter(pieces))


def folded(text: str) -> tuple[str, str, str]:
    """Split unchanged text into its start, a middle worth hiding (or nothing) and its end."""
    if len(text) < 4 * _CONTEXT:
        return text, "", ""
    return text[:_CONTEXT], text[_CONTEXT:-_CONTEXT], text[-_CONTEXT:]


def _shared_start(old: list[str], new: list[str]) -> int:
    return next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _align(old: list[str], new: list[str]) -> Iterator[DiffPiece]:
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    head, tail = "".join(old[:start]), "".join(old[len(old) - end :])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    yield DiffPiece(head, head)
    if len(old) * len(new) > _MOST_PAIRS:
        yield DiffPiece("".join(old), "".join(new))
    else:
        for step in Indel.opcodes(old, new):
            yield DiffPiece("".join(old[step.src_start : step.src_end]), "".join(new[step.dest_start : step.dest_end]))
    yield DiffPiece(tail, tail)


def _merged(pieces: Iterator[DiffPiece]) -> list[DiffPiece]:
    """Join neighbouring changes, also across a lone space, so that a rewritten phrase reads as one."""
    groups: list[tuple[bool, list[DiffPiece]]] = []
    for piece in pieces:
        changed = piece.old != piece.new
        if changed and len(groups) > 1 and groups[-1] == (False, [DiffPiece(" ", " ")]):
            space = groups.pop()[1]
            groups[-1][1].extend(space)
        if groups and groups[-1][0] == changed:
            groups[-1][1].append(piece)
        elif piece.old or piece.new:
            groups.append((changed, [piece]))
    return [DiffPiece("".join(p.old for p in group), "".join(p.new for p in group)) for _, group in groups]
