"""Makes a history one that its provider accepts, with the least change and the same each time."""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, product
from typing import Any

from toolmend._wire.orders import GO_ON, RULES, apply_rules
from toolmend._wire.providers import MISSHAPEN, get_shape
from toolmend._wire.shape import ProviderShape
from toolmend._wire.template import UNSHOWN
from toolmend._wire.text import write_calls_text, write_results_text
from toolmend._wire.turn import Call, Json, Opaque, Result, Text, Turn
from toolmend._wire.values import load_object, make_messages_sendable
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
    return Mender(get_shape(provider), rules, is_continued, tool_names).mend(messages)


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
            )
    return False


def _list_attached(result: Json) -> list[Any]:
    """Returns the images and files in a result's message or block, in any shape."""
    blocks = result.get("content") or result.get("output")
    if type(blocks) is list:
        return [each for each in blocks if "text" not in each and "json" not in each]
    inner = result.get("toolResult") or result.get("functionResponse")
    return _list_attached(inner) if inner else result.get("images") or result.get("parts") or []


@dataclass(slots=True)
class _Entry:
    """A message without its results. A reply has one for each call, wherever it stood."""

    message: Json
    role: str
    parts: list[Any]
    results: list[Result] = field(default_factory=list)


@dataclass
class Mender:
    """Is `mend_history` for a shape that need not be a named provider's."""

    shape: ProviderShape
    rules: Collection[str]
    is_continued: bool
    tool_names: Container[str]

    def mend(self, messages: Sequence[Any]) -> list[Any]:
        """Returns a new list, in which what needs no mend is the same object."""
        messages = make_messages_sendable(list(messages))
        if not self.rules and _is_plainly_valid(messages, self.shape):
            return messages
        try:
            mended = given = self.shape.load_messages(messages)
            # A reference may stand for a call that the server has stored.
            self.is_continued |= any(each.get("type") == "item_reference" for each in given)
            # One mend may call for another, as when a dropped message leaves two replies in a row.
            for _ in range(_MOST_PASSES):
                before, mended = mended, self._rewrite(mended)
                if mended == before:
                    break
        except MISSHAPEN as error:
            raise ResponseError(
                f"The messages are not in the shape of {self.shape.name} ({error!r})."
            ) from None
        if mended == given:
            return messages
        own = dict(zip(map(id, given), messages, strict=True))
        return [own.get(id(message), message) for message in mended]

    def _rewrite(self, messages: list[Json]) -> list[Json]:
        """Takes the messages apart, and writes them again."""
        shape = self.shape
        mended: list[Json] = []
        results: list[Result] = []
        for entry in self._pair_results(shape.prune(messages)):
            if results and shape.takes_results(entry.role, entry.parts):
                entry.parts[:0] = results
            elif results:
                mended += shape.write_results(results)
            if entry.role == "assistant" and not mended and shape.needs_user_before(entry.parts):
                mended.append(shape.write_user(GO_ON))
            results = self._write_entry(entry, mended)
        mended += shape.write_results(results)
        return apply_rules(mended, shape, self.rules) if self.rules else mended

    def _pair_results(self, messages: list[Json]) -> list[_Entry]:
        """Returns an entry for each message, or for each row of messages that must be one reply."""
        shape, entries = self.shape, []
        self._ids: set[str | None] = set()
        self._open: dict[Any, deque[Result]] = {}
        """The results that calls lack: by id, and by name ("" for any) with whether it has none."""
        self._arrivals: dict[int, int] = {}
        """The order in which results were found, by their identity."""
        read = (_Entry(message, *shape.read_message(message)) for message in messages)  # type: ignore[arg-type]
        for role, group in groupby(read, lambda entry: entry.role):
            row = list(group)
            parts = [part for entry in row for part in entry.parts]
            if role == "assistant" and (shape.spreads_reply or shape.needs_user_before(parts)):
                row = [_Entry(row[0].message, role, parts)]
            for entry in row:
                if role == "assistant":
                    self._open_calls(entry)
                else:
                    entry.parts = [
                        p for p in entry.parts if type(p) is not Result or self._place(p)
                    ]
            entries += row
        return entries

    def _open_calls(self, entry: _Entry) -> None:
        """Mends a reply's calls, and notes their results as lacking under the ids that they had."""
        opened = defaultdict[Any, deque[Result]](deque)
        for part in entry.parts:
            if type(part) is Call:
                keys = {part.id, *product((part.name, ""), (False, not part.id))}
                self._mend_call(part)
            elif type(part) is Opaque and part.id:
                keys, part = {part.id}, Call("", None, part.id, part.original)
            else:
                continue
            entry.results.append(lacking := Result(part.id, _UNKNOWN, ok=False, call=part))
            for key in keys:
                opened[key].append(lacking)
        self._open |= opened

    def _place(self, result: Result) -> bool:
        """Gives a result to its call. Returns whether it stays where it is instead.

        One without an id answers the first open call of its name. So does one with an unknown id,
        but only if that call has none.
        """
        waiting = self._open.get(result.id or (result.name, False))
        if waiting is None:
            if self.is_continued:
                return True
            waiting = self._open.get((result.name, True))
        while waiting:
            if not (found := waiting.popleft()).ok:
                found.ok, found.text, found.original = True, result.text, result.original
                if not (result.id or self._get_legal_id()):
                    found.id = None
                self._arrivals[id(found)] = len(self._arrivals)
                break
        return False

    def _get_legal_id(self) -> re.Pattern[str] | None:
        return _SHORT_ID if "short_ids" in self.rules else self.shape.legal_id

    def _mend_call(self, call: Call) -> None:
        legal_name, legal_id = self.shape.legal_name, self._get_legal_id()
        if legal_name and not legal_name.fullmatch(call.name) and call.name not in self.tool_names:
            call.name = re.sub(r"(?a)[^\w-]", "_", call.name)[:64] or "_"
        number = len(self._ids)
        while legal_id and (call.id in self._ids or not legal_id.fullmatch(call.id or "")):
            call.id = f"call{number:05x}"
            number += 1
        self._ids.add(call.id)
        written = call.arguments
        if not isinstance(written, str | dict):
            call.arguments = {}
        elif isinstance(written, str) and load_object(written) is None:
            try:
                call.arguments = parse_arguments(written)
            except ParseError:
                call.arguments = {}

    def _write_entry(self, entry: _Entry, mended: list[Json]) -> list[Result]:
        """Adds an entry's messages, and returns the results that must come next."""
        shape, rules, results = self.shape, self.rules, entry.results
        if not (rules and results):
            mended += shape.rewrite(entry.message, entry.parts)
            if len(results) > 1 and shape.legal_id and all(result.ok for result in results):
                results.sort(key=lambda result: self._arrivals[id(result)])  # Ids tell them apart.
            return results
        turn = Turn(entry.parts)
        if "calls_alone" in rules:
            turn = turn.replace_text("")
        if "calls_as_text" in rules and turn.calls:
            text = (turn.text + write_calls_text(turn.calls)).lstrip()
            for result in results:
                if _list_attached(result.original or {}):
                    result.text += UNSHOWN
            mended += shape.write_turn(Turn([Text(text)]))
            mended.append(shape.write_user(write_results_text(results)))
            return []
        if "one_call" in rules and len(turn.calls) == len(results) > 1:
            others = [part for part in turn.parts if type(part) is not Call]
            for call, result in zip(turn.calls, results, strict=True):
                mended += shape.rewrite(entry.message, [*others, call])
                mended += shape.write_results([result])
                others = []
            return []
        mended += shape.rewrite(entry.message, turn.parts)
        return results
