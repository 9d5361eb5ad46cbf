"""What Anthropic, Gemini and Bedrock share: a message is a list of blocks, one for each part."""

from collections.abc import Sequence
from typing import Any

from toolmend._schema import build_anthropic_parameters
from toolmend._wire.shape import ProviderShape
from toolmend._wire.turn import Json, Message, Opaque, Part, Result, Text, Turn
from toolmend._wire.values import as_json

_OTHERS_KEYS = {"content", "parts", "tool_calls", "tool_call_id", "call_id"}


class BlockShape(ProviderShape):
    """Each part's `original` is its block. A turn's results are blocks of one user's message."""

    blocks_key = "content"
    model_role = "assistant"

    def read_block(self, block: Json) -> Part | Result:
        """Returns the part that a block is."""
        raise NotImplementedError

    def write_block(self, part: Part | Result) -> Json | None:
        """Returns a part's block, or None for one that the provider would reject."""
        raise NotImplementedError

    def build_parameters(self, schemas: Sequence[Json], strict: bool) -> list[tuple[Json, bool]]:
        # Bedrock's strict mode has Claude's limits too.
        return build_anthropic_parameters(schemas) if strict else []

    def list_blocks(self, message: Json) -> list[Json]:
        """Returns a message's blocks as dicts: a history may hold the SDK's own, or a text."""
        content = message.get(self.blocks_key) or ()
        if isinstance(content, str):
            return [{"type": "text", "text": content}]
        return list(map(as_json, content))

    def read_reply(self, blocks: list[Json]) -> list[Part]:
        """Returns the parts of a reply. A result among them is of the server's own tool."""
        parts = map(self.read_block, blocks)
        return [Opaque(part.original) if isinstance(part, Result) else part for part in parts]

    def read_message(self, message: Json) -> Message:
        blocks, role = self.list_blocks(message), message.get("role")
        if role in (self.model_role, "assistant"):
            return Message("assistant", self.read_reply(blocks))
        return Message("system" if role == "system" else "user", list(map(self.read_block, blocks)))

    def write_turn(self, turn: Turn) -> list[Json]:
        return self.rewrite({"role": self.model_role}, turn.parts)

    def write_results(self, results: Sequence[Result]) -> list[Json]:
        return self.rewrite({"role": "user"}, results)

    def write_user(self, text: str) -> Any:
        return self.rewrite({"role": "user"}, [Text(text)])[0]

    def rewrite(self, message: Json, parts: Sequence[Part | Result]) -> list[Json]:
        if foreign := (message.keys() & _OTHERS_KEYS) - {self.blocks_key}:
            raise KeyError(min(foreign))  # Rewriting would lose what it holds.
        blocks = list(filter(None, map(self.write_block, parts)))
        if blocks != self.list_blocks(message):
            message = {**message, self.blocks_key: blocks}
        return [message] if blocks else []

    def takes_results(self, message: Message) -> bool:
        return message.role == "user"
