"""What a runtime knows, and how a server's answer, an outage or a refused key changes it. The caller locks."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from tiebreak.client.prompt import Content, Source
from tiebreak.client.runtime.copies import Unreadable, read_copy, update_cache
from tiebreak.client.runtime.held import Held, PromptNotFound, PromptUnavailable
from tiebreak.templates.serving import Body, Bundle, Pointer

log = logging.getLogger("tiebreak")


class Holdings:
    def __init__(self, cache: Path, snapshot: Path | None, require_gate: bool) -> None:
        self._cache, self._snapshot, self._require_gate = cache, snapshot, require_gate
        self.view: dict[str, Held] = {}
        self.contents: dict[str, Content] = {}
        self._can_save = True

    def check_snapshot(self) -> None:
        """Say now, not during an outage, that the last resort is unusable."""
        if self._snapshot:
            try:
                read_copy(self._snapshot)
            except Unreadable as error:
                log.warning("The snapshot %s. Write it with `tiebreak snapshot`.", error)

    def accept(self, news: Bundle) -> None:
        """Take the server's answer, writing it to disk before any of it is served."""
        view = dict(self.view)
        self._learn(news)
        for reference, pointer in news.pointers.items():
            old = view.get(reference)
            if not old or (old.pointer.version, old.source) != (pointer.version, "server"):
                view[reference] = new = self._hold(reference, pointer, "server")
                if new.error and old and not old.error:
                    log.error("No longer serving %s. %s", reference, new.error)
        self._save(news.pointers)  # every time, which also repairs a damaged file
        self.view = view
        kept = {commit for held in view.values() for commit in held.pointer.servable}
        self.contents = {commit: content for commit, content in self.contents.items() if commit in kept}

    def fall_back(self, references: list[str], problem: str, use_copies: bool) -> None:
        """Label what is in memory as a copy, and look for the rest on disk and then in the snapshot."""
        view = dict(self.view)
        for reference, held in view.items():
            if held.source == "server":
                view[reference] = self._hold(reference, held.pointer, "cache")
        lacking = [each for each in references if each not in view or not view[each].pointer.version]
        reasons, places = [problem], self._places() if use_copies else []
        for source, path in places:
            if not lacking:
                break
            try:
                copy = read_copy(path)
            except Unreadable as error:
                reasons.append(f"the {source} {error}" if path.exists() or source != "cache" else "nothing is cached")
                continue
            self._learn(copy)
            view |= {each: self._hold(each, copy.pointers[each], source) for each in lacking if each in copy.pointers}
            lacking = [each for each in lacking if each not in copy.pointers]
            reasons.append(f"it is not in the {source} {path}")
        for reference in lacking:
            failure = PromptUnavailable(f"Cannot serve {reference}: {'; '.join(reasons)}.")
            name, _, ref = reference.partition(":")
            view[reference] = Held(name, ref, "cache", Pointer(), {}, failure)
        self.view = view

    def find_on_disk(self, commit: str) -> None:
        for _, path in self._places():
            with suppress(Unreadable):
                if commit not in self.contents:
                    self._learn(read_copy(path))

    def forget(self, reference: str) -> None:
        self.view = {each: held for each, held in self.view.items() if each != reference}

    def _places(self) -> list[tuple[Source, Path]]:
        """A key that has never been answered, as after a rotation, takes another's copy if there is only one."""
        copies = [] if os.path.lexists(self._cache) else list(self._cache.parent.glob("prompts-*.json"))
        cache = copies[0] if len(copies) == 1 else self._cache
        return [("cache", cache), ("snapshot", self._snapshot)] if self._snapshot else [("cache", cache)]

    def _learn(self, bundle: Bundle) -> None:
        learnt = {commit: Content(body.manifest, body.parent) for commit, body in bundle.commits.items()}
        self.contents = learnt | self.contents

    def _hold(self, reference: str, pointer: Pointer, source: Source) -> Held:
        name, _, ref = reference.partition(":")
        servable = {commit: passed for commit, passed in pointer.servable.items() if passed or not self._require_gate}
        error: PromptUnavailable | None = None
        if pointer.commit is None:
            error = PromptNotFound(f"{pointer.missing} No copy of {reference} is kept or served.")
        elif pointer.commit not in servable:
            error = PromptUnavailable(
                f"{reference} is at {pointer.commit[:8]}, which did not pass the gate, and require_gate is set. "
                f"Run `tiebreak compare {name}`, then `tiebreak promote`."
            )
        return Held(name, ref, source, pointer, servable, error, {c: self.contents[c] for c in pointer.live})

    def _save(self, pointers: dict[str, Pointer]) -> None:
        bodies = {commit: Body(content.parent, content.manifest) for commit, content in self.contents.items()}
        try:
            update_cache(self._cache, Bundle(pointers, bodies))
            self._can_save = True
        except OSError as error:
            if self._can_save:
                log.warning("Cannot write the last good copy to %s: %s. Pass a writable cache_dir.", self._cache, error)
            self._can_save = False
            # A copy that a rollback could not replace must not be served by the next start.
            with suppress(OSError):
                self._cache.unlink()
                self._cache.touch()  # nor may an older key's
