"""Agents return the history that they were given too, and its words and steps are not theirs."""

from typing import Any

from tiebreak.messages.parts import Message
from tiebreak.messages.search import Conversation, conversations_in
from tiebreak.messages.values import structured


class InputHistory:
    def __init__(self, inputs: Any) -> None:
        self.conversations = conversations_in(inputs)
        self._gists = [[_gist(each) for each in _spoken(messages)] for messages in self.conversations]

    def removed_from(self, conversations: list[Conversation]) -> list[Conversation]:
        return [self._after(each) for each in conversations]

    def _after(self, conversation: Conversation) -> Conversation:
        """Return what follows the history, or its last turns, where the conversation begins with them."""
        spoken = _spoken(conversation)
        if not self._gists:
            return spoken
        gists = [_gist(each) for each in spoken]
        repeated = (
            length
            for given in self._gists
            for length in range(min(len(given), len(gists)), 0, -1)
            # A reply by itself may be the model saying or doing the same thing again.
            if gists[:length] == given[-length:] and any(each.role != "assistant" for each in spoken[:length])
        )
        return spoken[max(repeated, default=0) :]


def _spoken(messages: Conversation) -> Conversation:
    return [message for message in messages if message.role not in ("system", "developer")]


def _gist(message: Message) -> Any:
    role = "tool" if message.having("result") and message.role != "assistant" else message.role
    return role, message.text, [(call.name, structured(call.value)) for call in message.having("call")]
