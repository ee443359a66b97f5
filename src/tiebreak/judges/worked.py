"""Worked examples: cases that a person decided, shown to a judge so that it decides like cases alike."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tiebreak.judges import material

_LONGEST_IN_NOTE = 4000


@dataclass(frozen=True)
class WorkedExample:
    values: Mapping[str, Any]
    """What the judge would have been shown, by variable."""
    key: str
    answer: Any
    reason: str | None

    def as_turns(self) -> list[tuple[str, str]]:
        """For a commit of a judge with one question, whose whole reply is therefore known."""
        shown = material.sections(material.texts_of(self.values))
        reply = {"reason": self.reason or "Judged on the criteria.", self.key: self.answer}
        return [
            ("user", "\n\n".join(filter(None, shown.values()))),
            ("assistant", json.dumps(reply, ensure_ascii=False)),
        ]

    def as_note(self) -> str:
        """For a correction. It may answer one question of several, and as a turn would teach the judge to skip some."""
        texts = {name: text and text[:_LONGEST_IN_NOTE] for name, text in material.texts_of(self.values).items()}
        shown = material.sections({f"earlier_{name}": text for name, text in (texts | {"why": self.reason}).items()})
        decided = f"{json.dumps(self.key)} is {json.dumps(self.answer)}"
        heading = f"In this earlier case, a person decided that {decided}. Judge like cases alike."
        return "\n".join([heading, *filter(None, shown.values())])
