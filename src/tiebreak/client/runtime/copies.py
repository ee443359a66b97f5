"""Prompts on disk: the last good copy, and the snapshot that ships with an application. One format serves both."""

import json
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import mkstemp

import msgspec

from tiebreak import jsoncodec
from tiebreak.errors import TiebreakError
from tiebreak.templates import commit_hash
from tiebreak.templates.serving import Bundle

_FORMAT = 1
_LOCK_SECONDS = 0.5


class Unreadable(TiebreakError):
    pass


def verified(document: object) -> Bundle:
    """Raise `ValueError` unless this is a bundle whose commits match their hashes."""
    bundle = msgspec.convert(document, Bundle)
    for commit, body in bundle.commits.items():
        if commit_hash(body.parent, body.manifest) != commit:
            raise ValueError(f"commit {commit[:8]} does not match its hash")
    return bundle


def read_copy(path: Path) -> Bundle:
    try:
        document = jsoncodec.loads(path.read_bytes())
        bundle = verified(document)
        if document.get("format") != _FORMAT:
            raise ValueError("another version of Tiebreak wrote it")
        if document.get("checksum") != jsoncodec.digest(bundle.pointers):
            raise ValueError("its tags do not match their checksum")
        if any(commit not in bundle.commits for pointer in bundle.pointers.values() for commit in pointer.live):
            raise ValueError("a commit is missing")
    except OSError as error:
        raise Unreadable(f"{path} cannot be read ({error.strerror})") from error
    except ValueError as error:
        raise Unreadable(f"{path} is damaged ({error})") from error
    return bundle


def write_copy(path: Path, bundle: Bundle, mode: int = 0o600) -> None:
    """Replace the file whole, so that neither a reader nor a crash sees half of it."""
    header = {"format": _FORMAT, "checksum": jsoncodec.digest(bundle.pointers)}
    handle, name = mkstemp(dir=path.parent, prefix=f".{path.name}.")
    draft = Path(name)
    try:
        with os.fdopen(handle, "w", encoding="ascii") as file:
            file.write(json.dumps(header | msgspec.to_builtins(bundle), indent=1) + "\n")
            file.flush()
            os.fsync(handle)
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def update_cache(path: Path, news: Bundle) -> None:
    """Merge into the file, which processes that follow other prompts may share. Raises `OSError`."""
    from filelock import FileLock, Timeout

    if _merged(path, news) is None:
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        with suppress(Timeout):  # a stuck neighbour must not hold a rollback up
            stack.enter_context(FileLock(f"{path}.lock", timeout=_LOCK_SECONDS))
        if merged := _merged(path, news):
            write_copy(path, merged)


def _merged(path: Path, news: Bundle) -> Bundle | None:
    """Return what the file should hold, or None if it does."""
    old = Bundle({}, {})
    with suppress(Unreadable):
        old = read_copy(path)
    pointers = old.pointers | news.pointers
    kept = {commit for pointer in pointers.values() for commit in pointer.servable}
    commits = {commit: body for commit, body in (old.commits | news.commits).items() if commit in kept}
    return None if (pointers, commits.keys()) == (old.pointers, old.commits.keys()) else Bundle(pointers, commits)
