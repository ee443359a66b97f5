"""Runs a function of ours on a user's pattern or schema in a child process, since a thread cannot be stopped."""

import faulthandler
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_OUT_OF_TIME = 1 if sys.platform == "win32" else -signal.SIGPROF


class TimedProcesses:
    """Each starts when first needed, and serves until it runs out of time or this process ends."""

    def __init__(self, most: int) -> None:
        self._free = threading.Semaphore(most)
        self._idle: list[subprocess.Popen[bytes]] = []

    def call(self, seconds: float, function: Callable[..., T], *arguments: Any) -> T:
        """Return or raise what the function does. Raises `TimeoutError`, or `ChildProcessError` for a crash."""
        request = pickle.dumps((seconds, function, arguments))
        with self._free:
            child = self._take()
            assert child.stdin and child.stdout
            try:
                child.stdin.write(request)
                child.stdin.flush()
                error, result = pickle.load(child.stdout)
            except Exception:  # it has ended, or its reply cannot be read and it must not be asked again
                _close(child)
                if child.returncode == _OUT_OF_TIME:
                    raise TimeoutError(f"It took more than {seconds:g} s.") from None
                raise ChildProcessError(f"Its process ended with the status {child.returncode}.") from None
            self._idle.append(child)
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def _take(self) -> subprocess.Popen[bytes]:
        with suppress(IndexError):
            while (child := self._idle.pop()).poll() is not None:
                _close(child)
            return child
        # Its own session, so that Ctrl-C leaves it up while the server drains.
        command = [sys.executable, "-P", "-W", "ignore", "-m", __name__]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)


def _close(child: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), child:
        pass


def _end_after(seconds: float) -> None:
    """In processor time where it can be measured, so that a busy machine fails no sound pattern. 0 cancels it."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, seconds)
    elif seconds:
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _serve() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        seconds, function, arguments = pickle.load(sys.stdin.buffer)
        _end_after(seconds)
        try:
            reply = pickle.dumps((None, function(*arguments)))
        except Exception as error:
            reply = pickle.dumps((error, None))
        _end_after(0)
        sys.stdout.buffer.write(reply)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
