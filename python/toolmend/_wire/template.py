"""The messages that a model's chat template takes, as in transformers and vLLM offline."""

from collections.abc import Sequence

from toolmend._wire.chat import ChatShape
from toolmend._wire.turn import Json, Result, Turn

UNSHOWN = "\n(This result's images or files can't be shown to you.)"
"""Ends a result that has lost them, lest the model make up what they show."""


class TemplateShape(ChatShape):
    """A reply is text, but is written with its calls apart, for the template to spell again."""

    name = "template"
    is_native = False
    splits_results = False  # Most templates show no ids, so only their order tells results apart.
    holds_objects = True

    def is_response(self, data: Json) -> bool:
        return False

    is_event = is_response

    def is_message(self, data: Json) -> bool:
        return any(type(call.arguments) is dict for call in Turn(self.read_parts(data)).calls)

    def write_turn(self, turn: Turn) -> list[Json]:
        return super().write_turn(Turn(turn.parts))

    def write_results(self, results: Sequence[Result]) -> list[Json]:
        messages = [{**self.write_result(result), "name": result.name} for result in results]
        for message, result in zip(messages, results, strict=True):
            if result.images:  # A text model's template fails on a list for content.
                message["content"] += UNSHOWN
        return messages


TEMPLATE = TemplateShape()
