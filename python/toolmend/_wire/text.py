"""Plain text, from a model without native tools. Its results go back as the user's words."""

import json
from collections.abc import Sequence
from typing import Any

from toolmend._wire.providers import find_message_shape
from toolmend._wire.shape import Shape
from toolmend._wire.template import UNSHOWN
from toolmend._wire.turn import Call, Json, Message, Result, Text, Turn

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
        return [self.write_user(write_results_text(results))]


TEXT = TextShape()


def write_calls_text(calls: Sequence[Call]) -> str:
    """Returns mended calls in the form that `Toolbox.prompt` asks for, each on new lines."""
    objects = ({"name": call.name, "arguments": call.load_arguments()} for call in calls)
    # Escaped, a tag in a value can't end the call early.
    texts = (json.dumps(o, ensure_ascii=False).replace("</tool_", "<\\/tool_") for o in objects)
    return "".join(f"\n<tool_call>\n{text}\n</tool_call>" for text in texts)


def write_results_text(results: Sequence[Result]) -> str:
    """Returns results as the text of one message."""
    texts = []
    for result in results:
        texts.append(
            f"{RESULT_HEADING}{result.name}`:\n{result.text}{UNSHOWN if result.images else ''}"
        )
    return "\n\n".join(texts)


def read_text_turn(text: str, finish_reason: str | None = None) -> Turn:
    """Returns a reply that is text alone as a turn."""
    return Turn([Text(text)], finish_reason, text)
