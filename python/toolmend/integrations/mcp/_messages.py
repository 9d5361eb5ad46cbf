"""MCP's messages, read and written so that no value changes, and how a request can fail."""

import json
import re
import secrets
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from toolmend._backend import BACKEND
from toolmend.errors import ParseError, ToolmendError, ToolTimeoutError
from toolmend.parsing import RoundedFloat, read_arguments

Message = dict[str, Any]

REPEATED_KEY = "toolmend/repeatedKey"
"""Under this key, a message that was read names a key to which it gives two values, if any."""

_MAX_MESSAGE_BYTES = 64 * 2**20
_MAX_FALSE_STARTS = 20  # Each costs a pass over the line.
_OBJECT_START = re.compile(r'\{\s*"')
_MESSAGE_START = re.compile(r'\{\s*(?:"id":[^,]*,\s*)?"(?:jsonrpc|result|method)"')
# Escaped backslashes and whole pairs come first, so that they are passed over.
_LONE_SURROGATE = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
# Random, so that no text of a model or a server is ever taken for a number.
_NUMBER_MARK = secrets.token_hex(16)
_MARKED_NUMBER = re.compile(f'"{_NUMBER_MARK}([^"]+)"'.encode())


class MCPServerError(ToolmendError):
    """An MCP server that is misconfigured, can't be reached, or reports a failure.

    If the server answered, `result` holds its tool result or `protocol_error` its JSON-RPC error,
    as they were sent but for secrets. Otherwise both are None.
    """

    result: dict[str, Any] | None = None
    protocol_error: dict[str, Any] | None = None


class MCPTimeoutError(MCPServerError, ToolTimeoutError):
    """A call got no answer in time, so its server may still be working on it."""


class ProtocolError(Exception):
    """The server answered a request with a JSON-RPC error."""

    def __init__(self, error: Any) -> None:
        self.error: dict[str, Any] = error if isinstance(error, dict) else {"message": error}
        super().__init__(self.error.get("message") or "it gave no reason")


class NoAnswerError(Exception):
    """A request ended without an answer that can be used. The server may have acted on it."""


class NotRunError(NoAnswerError):
    """A request never reached the server, or was turned away before the server acted."""


class DisconnectedError(NotRunError):
    """The server can't be reached or has forgotten the session, so a new one is needed."""


def describe_error(error: BaseException) -> str:
    """Words a cause so that it fits into a sentence."""
    return str(error).rstrip(".") or type(error).__name__


def check_size(size: int) -> None:
    """Raises NoAnswerError if a message has grown past the limit."""
    if size > _MAX_MESSAGE_BYTES:
        raise NoAnswerError(f"it sent a message of more than {_MAX_MESSAGE_BYTES >> 20} MiB")


async def split_lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Yields a stream's lines without their line feeds, and then whatever follows the last."""
    line = bytearray()
    async for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join((line, end))
            line.clear()
        line += rest
        check_size(len(line))
    yield bytes(line)


def read_messages(
    content: bytes | bytearray, long_number: Callable[[str], Any] = RoundedFloat
) -> Iterator[Message]:
    """Yields the JSON-RPC messages in a line or a body, whatever was printed around them.

    What isn't Unicode is replaced, so that it can be sent on. The digits of a number that a float
    would round go to `long_number`.
    """
    repeated: list[str] = []

    def read_number(literal: str) -> Any:
        number = float(literal)
        if repr(number) == literal or Decimal(repr(number)) == Decimal(literal):
            return number
        return long_number(literal)

    def read_object(pairs: list[tuple[str, Any]]) -> Message:
        members = dict(pairs)
        if len(members) < len(pairs):
            repeated.extend(key for key, value in pairs if repr(value) != repr(members[key]))
        return members

    text = content.decode(errors="replace")
    if re.search(r"\\u[dD]", text):  # Ten times as quick as the full search.
        text = _LONE_SURROGATE.sub(lambda found: found[1] or "?", text)
    if BACKEND == "rust":  # The core checks numbers thirty times as fast as these hooks.
        with suppress(ParseError):
            message, repairs = read_arguments(text)
            if "jsonrpc" in message and not repairs:
                yield message
                return
    decoder = json.JSONDecoder(parse_float=read_number, object_pairs_hook=read_object)
    position = false_starts = 0
    while false_starts < _MAX_FALSE_STARTS and (start := _OBJECT_START.search(text, position)):
        repeated.clear()
        try:
            message, position = decoder.raw_decode(text, start.start())
        except (ValueError, ArithmeticError, RecursionError) as error:
            false_starts += 1
            position = start.end()  # A print may have left an object open.
            if _MESSAGE_START.match(text, start.start()):  # What lies within one is no message.
                position = getattr(error, "pos", len(text))
            continue
        if "jsonrpc" in message:
            yield {**message, REPEATED_KEY: min(repeated, default=None)}


def write_json(value: Any) -> bytes:
    """Writes a value with every digit of its numbers. Raises if JSON can't carry it."""
    text = json.dumps(mark_numbers(value), allow_nan=False, ensure_ascii=False)
    return _MARKED_NUMBER.sub(rb"\1", text.encode())


def mark_numbers(value: Any) -> Any:
    """Copies a value, with a marked string in place of each number that a float would round.

    Neither `json` nor the SDK can write such a number. They write the string, of which
    `unmark_numbers` makes a number again.
    """
    if isinstance(value, dict):
        return {key: mark_numbers(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(mark_numbers, value))
    if isinstance(value, RoundedFloat):
        return _NUMBER_MARK + value.literal
    if isinstance(value, Decimal) and value.is_finite():
        return _NUMBER_MARK + str(value)
    return value


def unmark_numbers(content: bytes) -> bytes:
    """Puts the numbers back. They are padded, since HTTP may have announced the length."""
    return _MARKED_NUMBER.sub(lambda found: found[1].ljust(len(found[0])), content)
