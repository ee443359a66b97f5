"""What a reply must never do, and which of two replies is better."""

import re


def promises_no_money(outputs):
    promise = re.search(r"\b(will|we'll) (refund|reimburse|credit)\b[^.]*", outputs["reply"], re.IGNORECASE)
    return {"score": not promise, "comment": promise and f"only staff may promise money: {promise[0]!r}"}


def escalates_security(outputs, reference_outputs):
    return reference_outputs["queue"] != "security" or outputs["queue"] == "security"


def more_useful(outputs, reference_outputs):
    """The right queue matters most; then asking for what the team will need."""
    return [
        2 * (answer["queue"] == reference_outputs["queue"]) + (reference_outputs["should_ask_for"] in answer["reply"])
        for answer in outputs
    ]
