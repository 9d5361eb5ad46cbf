"""What each wire format provides. A shape alone knows where its fields are, and does no I/O."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from toolmend._schema import build_anthropic_parameters
from toolmend._wire.drafts import Assembler
from toolmend._wire.turn import Json, Message, Opaque, Part, Result, Text, TokenUsage, Turn
from toolmend._wire.values import as_json

_OTHERS_KEYS = {"content", "parts", "tool_calls", "tool_call_id", "call_id"}


class Shape(Protocol):
    """The form of a conversation's messages, be it a provider's or a framework's."""

    is_native: bool = True
    """Whether the model was offered native tools, and so had a better way to call than text."""
    writes_calls: bool = True
    """Whether its messages hold calls as such, and not only as the text that the model wrote."""
    splits_results: bool = False
    """Whether a turn's results are messages of their own, which may come in any order."""
    needs_ids: bool = True
    """Whether a call that came without an id is given one in the messages, even if none is held."""

    def load_messages(self, messages: Sequence[Any]) -> list[Any]:
        """Returns a history's messages in the form that the other methods take."""
        return [each if type(each) is dict else as_json(each) for each in messages]

    def read_message(self, message: Any) -> Message:
        """Returns the role and parts of a message of a history."""

    def list_ids(self, messages: Sequence[Any]) -> Iterable[Any]:
        """Returns the ids that a history's calls have. It runs for each reply, so it is quick."""

    def write_turn(self, turn: Turn) -> list[Any]:
        """Returns the messages of a mended turn, in which each call has an id."""

    def write_results(self, results: Sequence[Result]) -> list[Any]:
        """Returns the messages that answer some calls."""

    def write_user(self, text: str) -> Any:
        """Returns a message from the user."""
        return {"role": "user", "content": text}


class ProviderShape(Shape, Protocol):
    """A provider's tools, responses and streams, beside its messages."""

    name: str
    token_keys: tuple[str, str]
    """The keys of a response's `usage` that count the prompt and the reply."""
    legal_id: re.Pattern[str] | None = None
    """The ids that a history's calls may have. None if they need none."""
    legal_name: re.Pattern[str] | None = re.compile(r"[A-Za-z0-9_-]+")
    spreads_reply: bool = False
    """Whether each part of a reply is a message of its own."""

    def build_parameters(self, schemas: Sequence[Json], strict: bool) -> list[tuple[Json, bool]]:
        """Returns each tool's parameters and whether they are strict, or [] to take OpenAI's."""
        return []

    def define_tools(self, functions: Sequence[Json]) -> list[Json]:
        """Returns a request's `tools`. Each function has a name, description and parameters."""

    def is_response(self, data: Json) -> bool:
        """Whether this is a whole response in this shape."""

    def is_event(self, data: Json) -> bool:
        """Whether a stream in this shape may begin with this."""

    def is_message(self, data: Json) -> bool:
        """Whether a message of a history has fields that are particular to this shape."""

    def read_response(self, response: Json) -> Turn:
        """Returns the reply in a whole response."""

    def start_stream(self) -> Assembler:
        """Returns an assembler for one stream."""

    def rewrite(self, message: Json, parts: Sequence[Part | Result]) -> list[Json]:
        """Returns a history's message with these parts, and without what the provider rejects.

        It is equal if the parts are its own and valid, and gone if nothing is left of it.
        """

    def skim(self, messages: Sequence[Json], calls: list[Any], answered: list[Any]) -> bool:
        """Whether a history is plain, with nothing empty and no message before a due result.

        This is the quick path of `mend_history`: in doubt it returns False, or raises. It adds each
        call's id, name and arguments to `calls`, and each result's id to `answered`.
        """
        return False

    def prune(self, messages: list[Json]) -> list[Json]:
        """Returns a history without what only this provider rejects, and no result can mend."""
        return messages

    def takes_results(self, role: str, parts: Sequence[Part]) -> bool:
        """Whether the results of the reply before may start a message with these other parts."""
        return False

    def needs_user_before(self, parts: Sequence[Part]) -> bool:
        """Whether a reply with these parts must come straight after a user's message."""
        return False

    def sign_calls(self, message: Json) -> Json:
        """Returns a reply whose first call has the signature that Gemini wants."""
        return message

    def count_tokens(self, response: Json) -> TokenUsage:
        """Returns a response's usage."""
        counts = response.get("usage") or response  # Ollama has them at the top.
        return TokenUsage(*(_read_count(counts, key) for key in self.token_keys))


class BlockShape(ProviderShape):
    """What Anthropic, Gemini and Bedrock share: a message is a list of blocks, one for each part.

    Each part's `original` is its block. A turn's results are blocks of one user's message.
    """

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

    def takes_results(self, role: str, parts: Sequence[Part]) -> bool:
        return role == "user"


def _read_count(counts: Any, key: str) -> int:
    """Returns a count of tokens. Some servers send text, and none must not cost the reply."""
    try:
        return int(float(counts[key]))
    except (LookupError, TypeError, ValueError, OverflowError):
        return 0
