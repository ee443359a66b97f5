"""Whether an example is held out. Everything that hides such examples asks here."""

import re
from collections.abc import Iterable
from functools import lru_cache

from tiebreak.gate.policy import HELD_OUT_SPLIT


class HeldOutSplits:
    """The split `held-out` and any others named, however a spreadsheet capitalised or punctuated them."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = {plain_split_name(name) for name in (HELD_OUT_SPLIT, *names)}

    def __contains__(self, split: str) -> bool:
        return plain_split_name(split) in self._names

    def hold(self, splits: Iterable[str]) -> bool:
        """Whether an example in these splits is held out."""
        return any(split in self for split in splits)


@lru_cache(maxsize=1024)
def plain_split_name(split: str) -> str:
    """The same for `Held out`, `held_out` and `HELD-OUT`."""
    return re.sub(r"[\W_]", "", split.casefold()) or split
