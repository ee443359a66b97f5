"""Routes a support ticket to a queue and drafts the first reply, following the guide in its prompt."""

import json

from tiebreak.llm.chat import ChatModel
from tiebreak.llm.spec import ModelSpec

QUEUES = ["security", "billing", "returns", "delivery", "account"]
ANSWER_SCHEMA = {
    "type": "object",
    "properties": {"queue": {"type": "string", "enum": QUEUES}, "reply": {"type": "string", "maxLength": 200}},
    "required": ["queue", "reply"],
    "additionalProperties": False,
}


async def triage(inputs, prompt):
    messages = prompt.format(ticket=inputs["ticket"])
    if prompt.model is None:
        return match_keywords(messages[0]["content"])
    async with ChatModel(ModelSpec.from_settings(prompt.model)) as model:
        return json.loads((await model.complete(messages, ANSWER_SCHEMA)).text)


def match_keywords(text):
    """No language model: read the guide's `- queue | words | reply` lines, and take the first whose words appear."""
    guide, _, ticket = text.partition("\nTicket: ")
    rules = [line.removeprefix("- ").split(" | ") for line in guide.splitlines() if line.startswith("- ")]
    fitting = (rule for rule in rules if any(word in ticket.lower() for word in rule[1].split(", ")))
    queue, _, reply = next(fitting, rules[-1])
    return {"queue": queue, "reply": reply}
