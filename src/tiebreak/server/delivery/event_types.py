"""The kinds of news that a channel can subscribe to."""

from collections.abc import Iterable
from dataclasses import dataclass

from tiebreak.errors import did_you_mean
from tiebreak.server.errors import Invalid

KNOWN: dict[str, "EventType"] = {}


@dataclass(frozen=True)
class EventType:
    """Making one, at a module's top level, offers it to channels."""

    name: str
    description: str

    def __post_init__(self) -> None:
        KNOWN[self.name] = self


def matches(name: str, subscriptions: Iterable[str]) -> bool:
    """A subscription is a name, a family such as `tag:*`, or `*`."""
    return not {name, f"{name.partition(':')[0]}:*", "*"}.isdisjoint(subscriptions)


def check_subscriptions(subscriptions: Iterable[str]) -> None:
    for each in subscriptions:
        if not any(matches(name, [each]) for name in KNOWN):
            hint = did_you_mean(each[:100], KNOWN) or f" The events are: {', '.join(KNOWN)}."
            raise Invalid(f"There is no event {each[:100]!r}.{hint}")
