"""The metadata of a grid's examples, to filter and group them by."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property

from tiebreak import jsoncodec
from tiebreak.errors import did_you_mean
from tiebreak.server.datasets import SPLITS_KEY
from tiebreak.server.errors import Invalid
from tiebreak.server.experiments.grid import Key

Stored = tuple[bytes, bytes]
"""An example's metadata and splits, as JSON."""

_CONDITION = re.compile(r"(.*?)(?:(!?=)(.*))?", re.DOTALL)
_LONGEST_VALUE, _VALUES_SUGGESTED, _MOST_SUGGESTED = 200, 12, 120


class Facets:
    def __init__(self, stored: Mapping[Key, Stored | None]) -> None:
        parse = cache(_as_text)
        self.by_example = {example: parse(each) for example, each in stored.items()}
        """A list, such as its splits, puts an example in several groups."""
        self._distinct = [(parse(each), count) for each, count in Counter(stored.values()).items()]
        self.names = sorted({name for facets, _ in self._distinct for name in facets})

    @cached_property
    def suggestions(self) -> list[str]:
        """Conditions on the values that several examples share."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for facets, count in self._distinct:
            for name, values in facets.items():
                for value in values:
                    counts[name][value] += count
        common = ((name, *pair) for name in self.names for pair in counts[name].most_common(_VALUES_SUGGESTED))
        few = len(self.by_example) <= _MOST_SUGGESTED
        return [f"{name} = {value}" for name, value, count in common if count > 1 or few][:_MOST_SUGGESTED]

    def meeting(self, condition: str, examples: Sequence[Key]) -> list[Key]:
        """Read `topic = billing`, `topic != billing`, or `topic` for any value."""
        parts = _CONDITION.fullmatch(condition)
        assert parts
        name, test, value = (part.strip() for part in parts.groups(""))
        if name not in self.names:
            hint = did_you_mean(name, self.names) or " Write a key and its value, as in topic = billing."
            raise Invalid(f"No example here has the metadata {name!r}.{hint}")
        if not test:
            return [each for each in examples if name in self.by_example[each]]
        wanted = value[:_LONGEST_VALUE]
        return [each for each in examples if (wanted in self.by_example[each].get(name, ())) == (test == "=")]

    def groups(self, name: str, examples: Sequence[Key]) -> dict[str, list[Key]]:
        """By what `View.value` calls each group, largest first."""
        found: dict[str | None, list[Key]] = defaultdict(list)
        for example in examples:
            for value in self.by_example[example].get(name) or (None,):
                found[value].append(example)
        named = (("none" if value is None else f"={value}", its) for value, its in found.items())
        return dict(sorted(named, key=lambda pair: (-len(pair[1]), pair[0])))


def _as_text(stored: Stored | None) -> dict[str, list[str]]:
    def text(value: object) -> str:
        return (value.strip() if isinstance(value, str) else jsoncodec.dumps(value).decode())[:_LONGEST_VALUE]

    metadata = jsoncodec.loads(stored[0]) | {SPLITS_KEY: jsoncodec.loads(stored[1])} if stored else {}
    return {
        name: list(dict.fromkeys(map(text, value if isinstance(value, list) else [value])))
        for name, value in metadata.items()
    }
