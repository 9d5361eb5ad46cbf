"""Chat Completions, as OpenAI defines it and as compatible servers bend it."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from toolmend._wire.drafts import Assembler, Draft
from toolmend._wire.failures import make_reported_error
from toolmend._wire.fragments import PartialCalls, dump_arguments
from toolmend._wire.shape import ProviderShape
from toolmend._wire.turn import (
    DROPPED,
    WHOLE,
    Call,
    Ending,
    Json,
    Message,
    Opaque,
    Part,
    Piece,
    Reasoning,
    Result,
    Text,
    Turn,
    join_texts,
    judge_ending,
)
from toolmend._wire.values import as_json, load_quickly, omit, read_text
from toolmend.errors import ResponseError

IMAGES_LABEL = {"type": "text", "text": "The images of the tool results above, in order:"}
"""Starts the user's message that shows images, since a tool's message takes text alone."""

UNSIGNED = "skip_thought_signature_validator"  # Google's word for a call that Gemini didn't sign


class ChatShape(ProviderShape):
    """A turn's `original` is its message, which holds the reasoning and any signatures."""

    name = "chat"
    splits_results = True
    token_keys = ("prompt_tokens", "completion_tokens")
    # LiteLLM keeps Gemini's signature in the id.
    legal_id: re.Pattern[str] | None = re.compile(r".{1,40}|.+__thought__.+")
    holds_objects = False
    """Whether a call's arguments are an object, and not its JSON."""

    def define_tools(self, functions: Sequence[Json]) -> list[Json]:
        return [{"type": "function", "function": dict(function)} for function in functions]

    def is_response(self, data: Json) -> bool:
        return "choices" in data

    def is_event(self, data: Json) -> bool:
        return "choices" in data or data.get("type") == "chunk"

    def is_message(self, data: Json) -> bool:
        return "role" in data

    def read_response(self, response: Json) -> Turn:
        first, *others = response.get("choices") or [{}]
        if first.get("error"):
            raise make_reported_error(first["error"])
        reason, message = _read_finish_reason(first), first.get("message")
        if message is None and judge_ending(reason) in (*WHOLE, Ending.UNSTATED):
            raise ResponseError("The server's reply has no choices with a message.")
        message = message or {}
        turn = Turn(self.read_parts(message), reason, message, response, message.get("refusal"))
        for choice in others:
            _join_choice(turn, choice, choice.get("index") == first.get("index"))
        return turn

    def start_stream(self) -> Assembler:
        return _Assembler()

    def read_message(self, message: Json) -> Message:
        role, content = message.get("role", ""), message.get("content")
        if role == "tool":
            result = Result(message.get("tool_call_id"), read_text(content), original=message)
            result.given_name = message.get("tool_name") or message.get("name") or ""
            return Message(role, [result])
        if type(content) is list and content[:1] == [IMAGES_LABEL]:
            return Message("tool", [Opaque(message)])
        if "function_call" in message:  # The old form has no ids or results to keep track of.
            message = omit(message, "function_call")
        return Message(role, self.read_parts(message))

    def read_parts(self, message: Json) -> list[Part]:
        """Returns the parts of a message that is no tool's."""
        parts: list[Part] = []
        if thought := _read_thought(message):
            parts.append(Reasoning(thought))
        if content := message.get("content"):
            parts.append(Text(read_text(content)))
        for entry in _list_entries(message):
            if entry.get("custom"):
                parts.append(Opaque(omit(entry, "index"), True, entry.get("id")))
                continue
            function = entry.get("function") or entry  # Some servers leave the nesting out.
            arguments = function.get("arguments")
            if type(arguments) is not str and not (self.holds_objects and type(arguments) is dict):
                arguments = dump_arguments(function)
            name, call_id = str(function.get("name") or ""), entry.get("id")
            parts.append(Call(name, arguments, str(call_id) if call_id else None, entry))
        return parts

    def list_ids(self, messages: Sequence[Json]) -> list[Any]:
        return [
            call.get("id") if type(call) is dict else getattr(call, "id", None)
            for each in messages
            for call in each.get("tool_calls") or ()
        ]

    def write_turn(self, turn: Turn) -> list[Json]:
        original, text, entries = turn.original or {}, turn.text, self._write_entries(turn.parts)
        content = original.get("content")
        if content in (None, []) or read_text(content) != text:
            content = text or None
        message: Json = {"role": "assistant", "content": content}
        for key, value in original.items():
            # DeepSeek wants even an empty `reasoning_content` back.
            if key not in _WRITTEN_KEYS and (value or key == "reasoning_content"):
                message[key] = value
        if blocks := message.get("thinking_blocks"):  # LiteLLM's, which Anthropic checks
            message["thinking_blocks"] = [b for b in blocks if b.get("signature") or b.get("data")]
        if not text and (self.holds_objects or not entries):
            message["content"] = ""
        if entries:
            message["tool_calls"] = entries
            # Gemini rejects a step whose first call has no signature, as one from text has none.
            if not original.get("tool_calls") and (
                _get_googles_fields(message) or "gemini" in str((turn.response or {}).get("model"))
            ):
                message = self.sign_calls(message)
        return [message]

    def write_results(self, results: Sequence[Result]) -> list[Json]:
        messages, images = [], []
        for result in results:
            messages.append(message := self.write_result(result))
            if result.original and (attached := _list_attached(message["content"])):
                images += attached
                message["content"] = result.text or "[image]"
            for kind, data in result.images:
                url = f"data:{kind};base64,{data}"
                images.append({"type": "image_url", "image_url": {"url": url}})
        if images:
            messages.append({"role": "user", "content": [dict(IMAGES_LABEL), *images]})
        return messages

    def write_result(self, result: Result) -> Json:
        """Returns a tool's message, without its images."""
        message = dict(result.original or {"role": "tool", "content": result.text})
        if result.id or message.get("tool_call_id"):
            message["tool_call_id"] = result.id
        if (content := message.get("content")) is None:
            if self.needs_ids:
                message["content"] = ""
        elif not (isinstance(content, (str, list)) or self.holds_objects):
            message["content"] = json.dumps(content, default=str)
        return message

    def rewrite(self, message: Json, parts: Sequence[Part | Result]) -> list[Json]:
        if message["role"] != "assistant":
            return [message] if parts or message["role"] != "tool" else []
        entries, text = self._write_entries(parts), join_texts(parts)
        content = message.get("content")
        if not (
            entries or text.strip() or _list_attached(content) or any(map(message.get, _SAID_KEYS))
        ):
            return []
        if text != read_text(content):
            message = {**message, "content": text}
        if not entries:
            return [message if message.get("tool_calls") is None else omit(message, "tool_calls")]
        if entries == [omit(entry, "index") for entry in _list_entries(message)]:
            return [message]
        return [{**message, "tool_calls": entries}]

    def skim(self, messages: Sequence[Json], calls: list[Any], answered: list[Any]) -> bool:
        for message in messages:
            content, entries = message.get("content"), message.get("tool_calls")
            if (role := message["role"]) == "tool":
                if type(content) is not str and (
                    type(content) is not list or _list_attached(content)
                ):
                    return False
                answered.append(message["tool_call_id"])
            elif len(calls) != len(answered):
                return False
            elif entries and role == "assistant":
                for entry in entries:
                    function = entry["function"]
                    if entry["type"] != "function":
                        return False
                    arguments = load_quickly(function["arguments"])
                    calls.append((entry["id"], function["name"], arguments))
            elif entries is not None or not read_text(content).strip():
                return False
        return self is CHAT

    def sign_calls(self, message: Json) -> Json:
        entries = _list_entries(message)
        if not entries or entries[0].get("extra_content"):
            return message
        signature = _get_googles_fields(message).get("thought_signature", UNSIGNED)
        signed = {**entries[0], "extra_content": {"google": {"thought_signature": signature}}}
        return {**message, "tool_calls": [signed, *entries[1:]]}

    def _write_entries(self, parts: Sequence[Part | Result]) -> list[Json]:
        return [
            self.write_call(part) if type(part) is Call else part.original
            for part in parts
            if type(part) in (Call, Opaque)
        ]

    def write_call(self, call: Call) -> Json:
        """Returns an entry of `tool_calls`."""
        arguments = call.load_arguments() if self.holds_objects else call.dump_arguments()
        function = {"name": call.name, "arguments": arguments}
        entry = {"id": call.id, "type": "function", "function": function}
        if call.original and not call.original.keys() <= entry.keys():
            return omit(call.original, "index", "name", "arguments") | entry
        return entry


CHAT = ChatShape()
_WRITTEN_KEYS = {"role", "content", "tool_calls", "function_call", "parsed"}
_SAID_KEYS = ("refusal", "audio", "images", "function_call", "thinking_blocks", "reasoning_details")
"""What else makes an assistant's message worth sending: signed reasoning, above all."""


def _list_entries(message: Json) -> Sequence[Json]:
    if entries := message.get("tool_calls"):
        return [as_json(entry) for entry in entries if entry is not None]
    return [{"function": legacy}] if (legacy := message.get("function_call")) else ()


def _read_thought(message: Json) -> str:
    """Some servers send it under two names."""
    thought = (
        message.get("reasoning_content") or message.get("reasoning") or message.get("thinking")
    )
    return thought if type(thought) is str else ""


def _list_attached(content: Any) -> list[Json]:
    """Returns the blocks of a message's content that are no text, such as images."""
    return [block for block in content if "text" not in block] if type(content) is list else []


def _get_googles_fields(message: Json) -> Json:
    return (message.get("extra_content") or {}).get("google") or {}


def _join_choice(turn: Turn, choice: Json, has_same_index: bool) -> None:
    """Adds a later choice that goes on with the reply. One that is an alternative is left out.

    Some servers give each block of a reply a choice, and some put all calls in the second.
    """
    calls = turn.calls
    awaits_calls = not calls and turn.finish_reason in ("tool_calls", DROPPED, None)
    if not (has_same_index or awaits_calls):
        return
    made = {(call.name, call.arguments) for call in calls}
    for part in CHAT.read_parts(choice.get("message") or {}):
        if type(part) is not Call or (part.name, part.arguments) not in made:
            turn.parts.append(part)
    if turn.ending in WHOLE or turn.finish_reason in (DROPPED, None):
        turn.finish_reason = _read_finish_reason(choice) or turn.finish_reason


def _read_finish_reason(choice: Json) -> str | None:
    """LiteLLM and OpenRouter may say "tool_calls" of a reply that the provider itself broke off."""
    reason = choice.get("finish_reason") and str(choice["finish_reason"])
    native = (choice.get("provider_specific_fields") or choice).get("native_finish_reason")
    if native and judge_ending(reason) in WHOLE and judge_ending(str(native)) not in WHOLE:
        return str(native)
    return reason


def show_words(delta: Json) -> list[Piece]:
    """Returns the reasoning and the text that a chunk adds."""
    pieces = []
    if thought := _read_thought(delta):
        pieces.append(Piece("reasoning", thought))
    if text := delta.get("content"):
        pieces.append(Piece("text", text))
    return pieces


class _Assembler(Assembler):
    """Of several choices, only the first is shown."""

    _ends_with_usage = False

    def __init__(self) -> None:
        super().__init__()
        self._choices = defaultdict[int, _Choice](_Choice)

    def feed(self, event: Json) -> list[Piece]:
        if event.get("type") == "chunk":  # from the SDK's stream helper
            event = event["chunk"]
        for key in ("id", "model", "usage"):
            if event.get(key):
                self.response[key] = event[key]
        pieces = []
        for choice in event.get("choices") or ():
            if choice.get("error"):
                raise make_reported_error(choice["error"])
            added = self._choices[index := choice.get("index") or 0].take(choice)
            if index == 0 or index == min(self._choices):
                pieces += added
        self._ends_with_usage = bool(event.get("usage")) and not event.get("choices")
        return pieces

    def finish(self) -> Json:
        # A server sends the usage last, so a stream that got that far did not break.
        unstated = None if self._ends_with_usage else DROPPED
        choices = [
            {"index": index, "message": each.fold(), "finish_reason": each.reason or unstated}
            for index, each in sorted(self._choices.items())
        ]
        return self.response | {"choices": choices or [{"finish_reason": DROPPED}]}


class _Choice(Draft):
    """The message of one choice."""

    reason: str | None = None

    def __init__(self) -> None:
        super().__init__({"role": "assistant"})
        self._calls = PartialCalls()

    def take(self, choice: Json) -> list[Piece]:
        """Takes a chunk's share, and returns what it adds."""
        if choice.get("finish_reason") and (not self.reason or judge_ending(self.reason) in WHOLE):
            self.reason = _read_finish_reason(choice)
        delta = choice.get("delta") or {}
        if (content := delta.get("content")) and type(content) is not str:  # Some send blocks.
            delta = delta | {"content": read_text(content)}
        pieces = show_words(delta)
        if fragments := _list_entries(delta):
            pieces += self._calls.add(fragments)
            delta = omit(delta, "tool_calls", "function_call")
        self.add(delta)
        return pieces

    def fold(self) -> Json:
        message = super().fold() | {"tool_calls": self._calls.write_entries()}
        for key in message.keys() & {"thinking_blocks", "reasoning_details"}:
            message[key] = _join_blocks(message[key])
        return message


def _join_blocks(pieces: list[Json]) -> list[Json]:
    """A block of reasoning comes in pieces of one type and index, and ends when it is sealed."""
    drafts: list[Draft] = []
    last = None
    for piece in pieces:
        if (place := (piece.get("type"), piece.get("index"))) != last:
            drafts.append(Draft())
        last = place
        if piece.get("signature") or piece.get("data"):  # It may bring the whole text again.
            last, said = None, drafts[-1].fold()
            piece = {key: value for key, value in piece.items() if value != said.get(key)}
        drafts[-1].add(piece)
    return [draft.fold() for draft in drafts]
