"""Plain text, from a model without native tools. Its results go back as the user's words."""

from collections.abc import Sequence
from typing import Any

from toolmend._wire.providers import find_message_shape
from toolmend._wire.shape import Shape
from toolmend._wire.turn import Json, Message, Result, Text, Turn

RESULT_HEADING = "Result of `"
"""Starts each result."""


class TextShape(Shape):
    """A turn's `original` is its text. The history beside it may be in any provider's shape."""

    is_native = writes_calls = False

    def read_message(self, message: Json) -> Message:
        return find_message_shape(message).read_message(message)

    def list_ids(self, messages: Sequence[Json]) -> Sequence[Any]:
        return ()

    def write_turn(self, turn: Turn) -> list[Json]:
        # Text is the only form that its calls have, so they stay as written.
        return [{"role": "assistant", "content": turn.original if turn.calls else turn.text}]

    def write_results(self, results: Sequence[Result]) -> list[Json]:
        texts = (f"{RESULT_HEADING}{r.call.name if r.call else ''}`:\n{r.text}" for r in results)
        return [self.write_user("\n\n".join(texts))]


TEXT = TextShape()


def read_text_turn(text: str, finish_reason: str | None = None) -> Turn:
    """Returns a reply that is text alone as a turn."""
    return Turn([Text(text)], finish_reason, text)
