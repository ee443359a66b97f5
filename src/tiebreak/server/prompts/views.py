"""What each reference to one prompt means, worked out from its commits and the moves of its tags."""

from collections import defaultdict
from uuid import UUID

import msgspec

from tiebreak import jsoncodec
from tiebreak.server.prompts.commits import no_such_ref, only_match
from tiebreak.server.prompts.moves import TagMove
from tiebreak.templates.references import CANARY, LATEST, SHORT_HASH, is_hash
from tiebreak.templates.serving import Canary, Pointer

MOST_SERVABLE = 100
"""A thread that began more than this many commits ago moves on to the current one."""


class PromptView:
    def __init__(self, name: str, stamp: tuple[UUID, int], hashes: list[str], moves: list[TagMove]) -> None:
        """`stamp` is the prompt's ID and revision; `hashes` and `moves` are oldest first."""
        self.name, self.stamp = name, stamp
        self._by_prefix: dict[str, list[str]] = defaultdict(list)
        for each in hashes:
            self._by_prefix[each[:SHORT_HASH]].append(each)
        last = {move.tag: move for move in moves}
        self._tags = {tag: move.commit for tag, move in last.items() if move.commit}
        self._head = hashes[-1] if hashes else None
        self._servable = _servable(moves)
        self._beside, self._canary = "", None
        if canary := last.get(CANARY):
            self._beside = canary.beside or ""
            if canary.commit and canary.percent and canary.commit in self._servable[self._beside]:
                self._canary = Canary(canary.commit, canary.percent)
        self._pointers: dict[str, Pointer] = {}

    def resolve(self, ref: str) -> str:
        if ref == LATEST:
            found = self._head
        elif ref == CANARY:
            # After a 404 the stock SDK keeps its copy for ever, so an ended canary leads back to the tag beside it.
            found = self._canary.commit if self._canary else self._tags.get(self._beside)
        elif not (found := self._tags.get(ref)) and is_hash(ref):
            found = only_match(self.name, ref, self._by_prefix.get(ref[:SHORT_HASH], ()))
        if not found:
            raise no_such_ref(self.name, ref, self._tags)
        return found

    def pointer(self, ref: str) -> Pointer:
        if ref not in self._pointers:
            self._pointers[ref] = versioned(self._point(ref))
        return self._pointers[ref]

    def _point(self, ref: str) -> Pointer:
        commit = self.resolve(ref)
        if ref == LATEST or is_hash(ref):
            return Pointer(commit=commit, servable={commit: any(held.get(commit) for held in self._servable.values())})
        held = self._servable[self._beside if ref == CANARY else ref]
        canary = self._canary if ref == self._beside else None
        kept = [*list(held)[-MOST_SERVABLE:], commit, *([canary.commit] if canary else [])]
        return Pointer(commit=commit, canary=canary, servable={each: held[each] for each in kept})


def versioned(pointer: Pointer) -> Pointer:
    return msgspec.structs.replace(pointer, version=jsoncodec.digest(pointer)[:16])


def _servable(moves: list[TagMove]) -> dict[str, dict[str, bool]]:
    """Return, by tag, the commits that it or a canary beside it held and that no rollback withdrew, oldest first."""
    by_tag: dict[str, dict[str, bool]] = defaultdict(dict)
    current: dict[str, str | None] = {}
    for move in moves:
        tag = move.beside or move.tag
        held, is_canary = by_tag[tag], move.tag == CANARY
        if not is_canary:
            current[tag] = move.commit
        if move.kind == "rollback":
            if move.previous and move.previous != current.get(tag):
                held.pop(move.previous, None)
            # Going back several steps withdraws the steps between, too.
            while not is_canary and move.commit in held and next(reversed(held)) != move.commit:
                held.popitem()
        if move.kind == "pause" and move.commit != current.get(tag):
            held.pop(move.commit or "", None)
        elif move.commit and not (is_canary and move.commit == current.get(tag)):
            held.pop(move.commit, None)
            held[move.commit] = move.passed_gate
        elif not (move.commit or is_canary):
            held.clear()
    return by_tag
