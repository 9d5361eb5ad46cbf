"""Makes a history one that its provider accepts, with the least change and the same each time."""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from toolmend._wire.chat import CHAT, IMAGES_LABEL
from toolmend._wire.orders import GO_ON, RULES, apply_rules
from toolmend._wire.providers import MISSHAPEN, get_shape
from toolmend._wire.shape import ProviderShape
from toolmend._wire.template import UNSHOWN
from toolmend._wire.text import write_calls_text, write_results_text
from toolmend._wire.turn import Call, Json, Message, Opaque, Part, Result, Text, Turn, join_texts
from toolmend._wire.values import load_object, make_messages_sendable, read_text
from toolmend.errors import ParseError, ResponseError
from toolmend.parsing import parse_arguments

_UNKNOWN = "This call has no result. It may or may not have run."
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")
_MOST_PASSES = 5


def mend_history(
    messages: Sequence[Any],
    provider: str,
    *,
    rules: Collection[str] = (),
    is_continued: bool = False,
    tool_names: Container[str] = (),
) -> list[Any]:
    """Returns a new list of messages that the provider accepts. It never runs a call.

    A valid history comes back as the same objects, and mending twice changes nothing.

    >>> call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    >>> said = [{"role": "assistant", "tool_calls": [call]}, {"role": "user", "content": "Stop."}]
    >>> [message["role"] for message in mend_history(said, "chat")]
    ['assistant', 'tool', 'user']

    Args:
        messages: Dicts, or the SDK's objects. They aren't changed.
        provider: "chat", "responses", "anthropic", "gemini", "ollama" or "bedrock".
        rules: Further demands that only some servers make, such as "one_call".
        is_continued: Whether the server holds earlier turns, as with `previous_response_id`.
            Results that have no call here are then kept.
        tool_names: Names that calls keep even if the provider's own server wouldn't take them.
    """
    if unknown := set(rules) - RULES.keys():
        raise ValueError(f"A rule is one of {', '.join(RULES)}, not {min(unknown)!r}")
    return mend_messages(messages, get_shape(provider), rules, is_continued, tool_names)


def mend_messages(
    messages: Sequence[Any],
    shape: ProviderShape,
    rules: Collection[str],
    is_continued: bool,
    tool_names: Container[str],
) -> list[Any]:
    """Is `mend_history` for a shape that need not be a named provider's."""
    messages = make_messages_sendable(list(messages))
    if not rules and _is_plainly_valid(messages, shape):
        return list(messages)
    try:
        mended = given = shape.load_messages(messages)
        # One mend may call for another, as when a dropped message leaves two replies in a row.
        for _ in range(_MOST_PASSES):
            before = mended
            mended = _Mender(shape, rules, is_continued, tool_names).mend(before)
            if mended == before:
                break
    except MISSHAPEN as error:
        raise ResponseError(
            f"The messages are not in the shape of {shape.name} ({error!r})."
        ) from None
    if mended == given:
        return list(messages)
    own = dict(zip(map(id, given), messages, strict=True))
    return [own.get(id(message), message) for message in mended]


def _is_plainly_valid(messages: Sequence[Any], shape: Any) -> bool:
    """Whether a history is of the usual valid kind. It runs for each request, so it is quick."""
    calls: list[Any] = []
    answered: list[Any] = []
    with suppress(ValueError, *MISSHAPEN):
        if shape.skim(messages, calls, answered):
            return (
                [call_id for call_id, _, arguments in calls if type(arguments) is dict] == answered
                and len(set(answered)) == len(calls)
                and all(map(shape.legal_id.fullmatch, answered))
                and all(map(shape.legal_name.fullmatch, {name for _, name, _ in calls}))
                and not (shape is CHAT and _has_tool_images(messages))
            )
    return False


def _has_tool_images(messages: Sequence[Json]) -> bool:
    with_blocks = [m for m in messages if m["role"] == "tool" and type(m["content"]) is list]
    return any(map(_list_attached, with_blocks))


def _list_attached(result: Json) -> list[Any]:
    """Returns the images and files in a result's message or block, in any shape."""
    blocks = result.get("content") or result.get("output")
    if type(blocks) is list:
        return [each for each in blocks if "text" not in each and "json" not in each]
    inner = result.get("toolResult") or result.get("functionResponse")
    return _list_attached(inner) if inner else result.get("images") or result.get("parts") or []


def _move_images(messages: list[Json]) -> Iterator[Json]:
    """Yields Chat's messages with the images of each row of results in a user's message."""
    for role, row in groupby(messages, lambda message: message.get("role")):
        moved = []
        for message in row:
            content = message.get("content")
            if role == "tool" and type(content) is list and (images := _list_attached(message)):
                moved += images
                message = {**message, "content": read_text(content) or "[image]"}
            yield message
        if moved:
            yield {"role": "user", "content": [dict(IMAGES_LABEL), *moved]}


@dataclass(slots=True)
class _Entry:
    """A message without its results. A reply has those that answer it, wherever they stood."""

    message: Json
    role: str
    parts: list[Any]
    calls: list[Call] = field(default_factory=list)
    results: dict[int, Result] = field(default_factory=dict)
    """By the place of the call, in the order in which they came."""


class _Mender:
    """One pass, which takes the messages apart and writes them again."""

    def __init__(
        self,
        shape: ProviderShape,
        rules: Collection[str],
        is_continued: bool,
        names: Container[str],
    ) -> None:
        self._shape, self._rules, self._names = shape, rules, names
        self._is_continued = is_continued
        self._legal_id = _SHORT_ID if "short_ids" in rules else shape.legal_id
        self._ids: set[str | None] = set()
        self._servers_ids: set[str | None] = {None}
        self._open: dict[Any, deque[tuple[_Entry, int]]] = {}
        """Calls by their ids, and by pairs: a name ("" for any), and whether the id is lacking.

        A result without an id answers the first open call of its name. So does one with an unknown
        id, but only if that call has none.
        """

    def mend(self, messages: list[Json]) -> list[Json]:
        shape, entries = self._shape, list(self._read_entries(self._shape.prune(messages)))
        for entry in entries:
            if entry.role == "assistant":
                entry.parts = [p for p in entry.parts if type(p) is not Opaque or self._pair(p)]
                self._open_calls(entry)
            else:
                entry.parts = [p for p in entry.parts if type(p) is not Result or self._place(p)]
        mended: list[Json] = []
        results: list[Result] = []
        for entry in entries:
            if results and shape.takes_results(Message(entry.role, entry.parts)):
                entry.parts[:0], results = results, []
            mended += shape.write_results(results) if results else ()
            if entry.role == "assistant" and not mended and shape.needs_user_before(entry.parts):
                mended.append(shape.write_user(GO_ON))
            results = self._write_entry(entry, mended)
        mended += shape.write_results(results) if results else ()
        if shape is CHAT:
            mended = list(_move_images(mended))
        return apply_rules(mended, shape, self._rules) if self._rules else mended

    def _read_entries(self, messages: list[Json]) -> Iterator[_Entry]:
        """Yields an entry for each message, or for each row of messages that must be one reply."""
        shape = self._shape
        read = (_Entry(message, *shape.read_message(message)) for message in messages)  # type: ignore[arg-type]
        for role, group in groupby(read, lambda entry: entry.role):
            row = list(group)
            parts = [part for entry in row for part in entry.parts]
            if role == "assistant" and (shape.spreads_reply or shape.needs_user_before(parts)):
                row = [_Entry(row[0].message, role, parts)]
            yield from row

    def _pair(self, part: Opaque) -> bool:
        """Notes a use of the server's own tool. Returns False for a result of one that has none."""
        self._servers_ids.add(part.original.get("id"))
        return part.original.get("tool_use_id") in self._servers_ids

    def _open_calls(self, entry: _Entry) -> None:
        """Notes a reply's calls under the ids that they came with, and then mends them."""
        opened = defaultdict[Any, deque[tuple[_Entry, int]]](deque)
        for part in entry.parts:
            if is_custom := type(part) is Opaque:
                # It may stand for a call that the server has stored.
                self._is_continued |= part.original.get("type") == "item_reference"
                part = Call("", None, part.id, part.original) if part.id else None
            if type(part) is Call:
                keys = [(name, lacks) for name in (part.name, "") for lacks in (False, not part.id)]
                for key in {part.id, *keys}:
                    opened[key].append((entry, len(entry.calls)))
                entry.calls.append(part)
                if not is_custom:
                    self._mend_call(part)
        self._open |= opened

    def _place(self, result: Result) -> bool:
        """Gives a result to its call. Returns whether it stays where it is instead."""
        waiting = self._open.get(result.id or (result.name, False))
        if waiting is None:
            if self._is_continued:
                return True
            waiting = self._open.get((result.name, True))
        while waiting:
            entry, place = waiting.popleft()
            if place not in entry.results:
                entry.results[place] = result
                break
        return False

    def _mend_call(self, call: Call) -> None:
        legal_name, legal_id = self._shape.legal_name, self._legal_id
        if legal_name and not legal_name.fullmatch(call.name) and call.name not in self._names:
            call.name = re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "_"
        number = len(self._ids)
        while legal_id and (call.id in self._ids or not legal_id.fullmatch(call.id or "")):
            call.id = f"call{number:05x}"
            number += 1
        self._ids.add(call.id)
        if isinstance(call.arguments, dict):
            return
        if not isinstance(call.arguments, str):
            call.arguments = {}
        elif load_object(call.arguments) is None:
            try:
                call.arguments = parse_arguments(call.arguments)
            except ParseError:
                call.arguments = {}

    def _write_entry(self, entry: _Entry, mended: list[Json]) -> list[Result]:
        """Adds an entry's messages, and returns the results that must come next."""
        shape, rules, parts = self._shape, self._rules, entry.parts
        results = self._list_results(entry)
        if results and "calls_alone" in rules:
            parts = [part for part in parts if type(part) is not Text]
        calls = [part for part in parts if type(part) is Call] if rules and results else []
        others: list[Part] = [part for part in parts if type(part) is not Call] if calls else []
        if calls and "calls_as_text" in rules:
            text = (join_texts(others) + write_calls_text(calls)).lstrip()
            mended += shape.write_turn(Turn([Text(text)]))
            for result in results:
                if _list_attached(result.original or {}):
                    result.text += UNSHOWN
            mended.append(shape.write_user(write_results_text(results)))
            return []
        if len(calls) == len(results) > 1 and "one_call" in rules:
            for result in results:
                mended += shape.rewrite(entry.message, [*others, result.call])  # type: ignore[list-item]
                mended += shape.write_results([result])
                others = []
            return []
        mended += shape.rewrite(entry.message, parts)
        return results

    def _list_results(self, entry: _Entry) -> list[Result]:
        """Returns a result for each call: in the calls' order, unless ids tell them apart."""
        places: Collection[int] = entry.results
        if len(places) < len(entry.calls) or not self._shape.legal_id or self._rules:
            places = range(len(entry.calls))
        results = []
        for place in places:
            call = entry.calls[place]
            result = entry.results.get(place) or Result(call.id, _UNKNOWN, ok=False)
            if result.id or self._legal_id:
                result.id = call.id
            result.call = call
            results.append(result)
        return results
