"""Sharing the result of a slow read between the requests that want it."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Generic, TypeVar

Value = TypeVar("Value")


@dataclass(frozen=True)
class Memoized(Generic[Value]):
    value: Value
    made_at: float
    took: float

    @property
    def age(self) -> float:
        return time.monotonic() - self.made_at


@dataclass
class _Slot(Generic[Value]):
    lock: threading.Lock = field(default_factory=threading.Lock)
    kept: Memoized[Value] | None = None


class Memo(Generic[Value]):
    """Keeps the `size` values last asked for. Requests that arrive while one is being made wait for it."""

    def __init__(self, size: int) -> None:
        self._place: Callable[[Hashable], _Slot[Value]] = lru_cache(size)(lambda _: _Slot())

    def get(self, key: Hashable, make: Callable[[], Value], will_do: Callable[[Memoized[Value]], bool]) -> Value:
        place = self._place(key)
        with place.lock:
            if place.kept is None or not will_do(place.kept):
                began = time.monotonic()
                value = make()
                place.kept = Memoized(value, time.monotonic(), time.monotonic() - began)
            return place.kept.value
