"""Folders for a copy of the store in the making. It holds everyone's data, so it must not outlive its process."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

_PREFIX, _LOCK = "tiebreak-unfinished-", "in-use.lock"
_CLEANER = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextmanager
def temp_folder(parent: Path | None = None) -> Iterator[Path]:
    """By default, in TMPDIR."""
    _remove_abandoned(parent or Path(tempfile.gettempdir()))
    folder = tempfile.mkdtemp(prefix=_PREFIX, dir=parent)
    # The cleaner's input ends when we do, even by `kill -9`.
    cleaner = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _CLEANER, folder], stdin=subprocess.PIPE, start_new_session=True
    )
    with cleaner, filelock.FileLock(Path(folder, _LOCK)):
        yield Path(folder)


def _remove_abandoned(parent: Path) -> None:
    """A power cut, or the end of a container, takes the cleaner too."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # in use, or another user's
            if not folder.is_symlink() and any(file.name != _LOCK for file in folder.iterdir()):
                with filelock.FileLock(folder / _LOCK, timeout=0):
                    shutil.rmtree(folder)
