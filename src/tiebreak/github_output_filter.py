"""Keeps GitHub Actions from obeying text in a command's output. Run as a script, this file is the filter.

`::stop-commands::` would not do: on standard output it spoils JSON, and the runner reads the two streams in any order.
"""

import atexit
import os
import re
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

# The runner takes `::` after any of Unicode's spaces at the start of a line, and `##[` anywhere.
_OPENING = re.compile(rb"(?<![^\r\n])([^!-~\r\n]*):(?=:)")
_SECRET = re.compile(rb"(::add-mask::|##\[add-mask\])[^\r\n]*", re.IGNORECASE)
_DRAIN_SECONDS = 2


def defused(output: bytes) -> bytes:
    """Return the output with no command in it. JSON keeps its value."""
    if not output.startswith((b"{", b"[")):
        output = _SECRET.sub(rb"\1***", output)  # it will not be hidden now, so it must not be shown
    return _OPENING.sub(rb"\1: ", output).replace(b"##[", rb"#\u0023[")


def is_filtered(descriptor: int) -> bool:
    """The runner reads a pipe, which cannot be told from a pipe to another program. A file is left as it is."""
    try:
        return os.environ.get("GITHUB_ACTIONS") == "true" and not stat.S_ISREG(os.fstat(descriptor).st_mode)
    except OSError:  # closed
        return False


def filter_output() -> None:
    """Send all that this process and its children print through the filter, however they print it."""
    streams = list(filter(is_filtered, (1, 2)))
    if len(streams) == 2 and os.name == "posix" and os.path.sameopenfile(*streams):  # on Windows all pipes look alike
        _relay(streams)  # one filter keeps their order
    else:
        for each in streams:
            _relay([each])


def _relay(descriptors: list[int]) -> None:
    # A process in a session of its own, so that it passes on our last words after a crash or Ctrl-C.
    relay = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        stdin=subprocess.PIPE,
        stdout=descriptors[0],
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert relay.stdin
    with relay.stdin:
        _point(descriptors, relay.stdin.fileno())

    @atexit.register
    def drain() -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        with Path(os.devnull).open("wb") as nowhere:
            _point(descriptors, nowhere.fileno())
        with suppress(subprocess.TimeoutExpired):  # a child that lives on still holds the pipe
            relay.wait(_DRAIN_SECONDS)


def _point(descriptors: list[int], target: int) -> None:
    for each in descriptors:
        os.dup2(target, each)


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        sys.stdout.buffer.write(defused(line))
        sys.stdout.buffer.flush()
