"""Chat Completions, as OpenAI defines it and as compatible servers bend it."""

import json
import re
from collections.abc import Sequence
from typing import Any

from toolmend._wire.failures import make_reported_error
from toolmend._wire.fragments import PartialCalls, are_whole_calls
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
from toolmend._wire.values import as_json, load_quickly, make_sendable, omit, read_text
from toolmend.errors import ResponseError

IMAGES_LABEL = {"type": "text", "text": "The images of the tool results above, in order:"}
"""Starts the user's message that shows images, since a tool's message takes text alone."""

_REASONING_KEYS = ("reasoning_content", "reasoning")
_BLOCK_TEXTS = ("thinking", "text", "summary")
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

    def start_stream(self) -> "_Assembler":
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
        thought = (
            message.get("reasoning_content") or message.get("reasoning") or message.get("thinking")
        )
        if thought and isinstance(thought, str):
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
                arguments = _dump_stray_arguments(function)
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
        original, text, entries = turn.original or {}, "", []
        for part in turn.parts:
            if type(part) is Call:
                entries.append(self.write_call(part))
            elif type(part) is Text:
                text += part.text
            elif type(part) is Opaque:
                entries.append(part.original)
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
        if entries:
            message["tool_calls"] = entries
            if not original.get("tool_calls"):
                _sign_for_gemini(entries[0], turn)
        if not text and (self.holds_objects or not entries):
            message["content"] = ""
        return [message]

    def write_results(self, results: Sequence[Result]) -> list[Json]:
        messages, images = [], []
        for result in results:
            messages.append(self.write_result(result))
            for kind, data in result.images:
                url = f"data:{kind};base64,{data}"
                images.append({"type": "image_url", "image_url": {"url": url}})
        if images:
            messages.append({"role": "user", "content": [dict(IMAGES_LABEL), *images]})
        return messages

    def write_result(self, result: Result) -> Json:
        """Returns a tool's message, without its images."""
        message: Json = result.original or {"role": "tool", "content": result.text}
        if result.id or message.get("tool_call_id"):
            message = {**message, "tool_call_id": result.id}
        content = message.get("content")
        if content is None and self.needs_ids:
            message = {**message, "content": ""}
        elif not (content is None or isinstance(content, (str, list)) or self.holds_objects):
            message = {**message, "content": json.dumps(content, default=str)}
        return message

    def rewrite(self, message: Json, parts: Sequence[Part | Result]) -> list[Json]:
        if message["role"] != "assistant":
            return [message] if parts or message["role"] != "tool" else []
        entries, text = self._write_entries(parts), join_texts(parts)
        content = message.get("content")
        has_blocks = type(content) is list and any("text" not in block for block in content)
        if not (entries or text.strip() or has_blocks or any(map(message.get, _SAID_KEYS))):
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
            if message["role"] == "tool" and type(content) in (str, list):
                answered.append(message["tool_call_id"])
            elif len(calls) != len(answered) or message["role"] == "tool":
                return False
            elif entries and message["role"] == "assistant":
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
        signed = {**entries[0], "extra_content": {"google": {"thought_signature": UNSIGNED}}}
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
_WRITTEN_KEYS = frozenset({"role", "content", "tool_calls", "function_call", "parsed"})
_SAID_KEYS = ("refusal", "audio", "images", "function_call", "thinking_blocks", "reasoning_details")
"""What else makes an assistant's message worth sending: signed reasoning, above all."""


def _list_entries(message: Json) -> Sequence[Json]:
    if entries := message.get("tool_calls"):
        return [as_json(entry) for entry in entries if entry is not None]
    return [{"function": legacy}] if (legacy := message.get("function_call")) else ()


def _dump_stray_arguments(function: Json) -> str:
    """Returns as text the arguments that are a value, or stand under another key."""
    for key in ("arguments", "input", "parameters", "args"):
        if (value := function.get(key)) is not None:
            return value if isinstance(value, str) else json.dumps(value)
    return ""


def _sign_for_gemini(entry: Json, turn: Turn) -> None:
    """Gemini rejects a step whose first call has no signature, as one from its text has none."""
    google = ((turn.original or {}).get("extra_content") or {}).get("google")
    if google or "gemini" in str((turn.response or {}).get("model")):
        signature = (google or {}).get("thought_signature", UNSIGNED)
        entry["extra_content"] = {"google": {"thought_signature": signature}}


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


class _Assembler:
    def __init__(self) -> None:
        self._response: Json = {}
        self._choices: dict[Any, _Choice] = {}
        self._ends_with_usage = False

    def feed(self, event: Json) -> list[Piece]:
        if event.get("type") == "chunk":  # from the SDK's stream helper
            event = event["chunk"]
        for key in ("id", "model", "usage"):
            if event.get(key):
                self._response[key] = event[key]
        pieces: list[Piece] = []
        for choice in event.get("choices") or ():
            if choice.get("error"):
                raise make_reported_error(choice["error"])
            if (index := choice.get("index") or 0) not in self._choices:
                self._choices[index] = _Choice()
            self._choices[index].add(choice, pieces if index == min(self._choices) else [])
        self._ends_with_usage = bool(event.get("usage")) and not event.get("choices")
        return pieces

    def finish(self) -> Json:
        # A server sends the usage last, so a stream that got that far did not break.
        unstated = None if self._ends_with_usage else DROPPED
        choices = [
            {"index": index, "message": each.finish(), "finish_reason": each.reason or unstated}
            for index, each in sorted(self._choices.items())
        ]
        return {**self._response, "choices": choices or [{"finish_reason": DROPPED}]}


class _Choice:
    """One choice of a stream, as far as it has come."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self._texts: dict[str, list[str]] = {}
        self._extras: Json = {}
        self._calls = PartialCalls()

    def add(self, choice: Json, pieces: list[Piece]) -> None:
        """Takes a chunk's share, and adds what it brings to `pieces`."""
        if choice.get("finish_reason") and (not self.reason or judge_ending(self.reason) in WHOLE):
            self.reason = _read_finish_reason(choice)
        delta = choice.get("delta") or {}
        for key, value in delta.items():
            if value is None:
                continue
            if key == "content":  # Blocks in one chunk, and plain text in the next.
                self._add_text(key, value if type(value) is str else read_text(value), pieces)
            elif type(value) is str and key in ("refusal", *_REASONING_KEYS):
                is_twin = key == "reasoning" and delta.get("reasoning_content")
                self._add_text(key, value, [] if key == "refusal" or is_twin else pieces)
            elif key not in _WRITTEN_KEYS:
                _merge(self._extras, {key: value})
        if fragments := _list_entries(delta):
            are_whole = are_whole_calls(fragments)
            for fragment in fragments:
                self._add_fragment(fragment, are_whole, pieces)

    def finish(self) -> Json:
        """Returns the message."""
        texts = {key: "".join(pieces) for key, pieces in self._texts.items()}
        entries = []
        for call in self._calls.calls:
            kind, key = "function", "arguments"
            if call.extras.get("type") == "custom":
                kind, key = "custom", "input"
            if call.name or call.pieces or call.id:
                function = {"name": call.name, key: "".join(call.pieces)}
                entries.append({**call.extras, "id": call.id, "type": kind, kind: function})
        extras = _join_blocks(self._extras)
        return make_sendable({"role": "assistant", **texts, **extras, "tool_calls": entries})  # type: ignore[no-any-return]

    def _add_text(self, key: str, text: str, pieces: list[Piece]) -> None:
        self._texts.setdefault(key, []).append(text)
        if text:
            pieces.append(Piece("text" if key == "content" else "reasoning", text))

    def _add_fragment(self, fragment: Json, is_whole: bool, pieces: list[Piece]) -> None:
        function = fragment.get("function") or fragment.get("custom") or fragment
        name, piece = str(function.get("name") or ""), _dump_stray_arguments(function)
        call = self._calls.add(fragment, name, piece, is_whole)
        known = ("index", "id", "type", "function", "custom", "name", "arguments")
        _merge(call.extras, omit(fragment, *known))
        if fragment.get("custom"):
            call.extras["type"] = "custom"
        elif name or piece:
            pieces.append(Piece("call", piece, call.position, call.id, call.name))


class _Pieces(list[str]):
    """The text of a reasoning block. Joining it at each chunk would take quadratic time."""


def _merge(fields: Json, delta: Json) -> None:
    """Adds a chunk's share of the fields that we only pass on: signatures and reasoning blocks."""
    for key, value in delta.items():
        if isinstance(value, dict) and value:
            _merge(fields.setdefault(key, {}), value)
        elif isinstance(value, list):
            for block in value:
                _add_block(fields.setdefault(key, []), block)
        elif value:
            fields[key] = value


def _add_block(blocks: list[Any], block: Any) -> None:
    """A reasoning block comes in pieces of one type and index, and ends with its signature."""
    if not isinstance(block, dict):
        blocks.append(block)
        return
    last = blocks[-1] if blocks and isinstance(blocks[-1], dict) else {}
    is_open = _Pieces in map(type, last.values()) and not last.get("signature")
    if not (is_open and all(last.get(key) == block.get(key) for key in ("type", "index"))):
        blocks.append(last := {})
    for key, value in block.items():
        if key in _BLOCK_TEXTS and isinstance(value, str):
            pieces = last[key] = last.get(key) or _Pieces()
            # The signed piece may bring the whole text again.
            if not (block.get("signature") and value == "".join(pieces)):
                pieces.append(value)
        elif value or key not in last:
            last[key] = value


def _join_blocks(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, dict):
        return {key: _join_blocks(item) for key, item in value.items()}
    return list(map(_join_blocks, value)) if isinstance(value, list) else value
