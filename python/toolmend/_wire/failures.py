"""What a server says when it fails. Its payload may echo the request, so only its words stay."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from toolmend._redaction import redact
from toolmend.errors import ParseError, ResponseError
from toolmend.parsing import read_values

_MAX_LENGTH = 2_000
_MESSAGE_KEYS = ("error", "message", "Message", "detail", "msg", "title")
_PAYLOAD_START = re.compile(r"""(?:b['"])?(?:\[\s*)?\{\s*["']|<(?:!doctype|html|\?xml)""", re.I)
_WORDS_IN_REPR = re.compile(r"'(?:message|msg|loc)': ('[^']*'|\([^()]*\))")
_LEVELS = 8


def make_reported_error(error: Any) -> ResponseError:
    """Returns the error for a failure that a response or a stream carries."""
    return ResponseError(make_presentable(f"The server reported: {read_words(error)}"))


def make_presentable(message: str, secrets: Iterable[str] = ()) -> str:
    """Returns a message without credentials, and of a length that suits a log."""
    return redact(message[: 10 * _MAX_LENGTH], secrets)[:_MAX_LENGTH]


def read_words(error: Any, levels: int = _LEVELS) -> str:
    """Returns the messages in an error's body, each with the field that it blames."""
    if not levels:
        return ""
    if isinstance(error, list):
        return "; ".join(filter(None, (read_words(each, levels - 1) for each in error[:5])))
    if isinstance(error, str):
        lead, payload = split_payload(error)
        return f"{lead} {read_words(payload, levels - 1)}".strip()
    if not isinstance(error, dict):
        return ""
    message = next((error[key] for key in _MESSAGE_KEYS if error.get(key)), error.get("code"))
    words = read_words(message, levels - 1)
    if isinstance(metadata := error.get("metadata"), dict):  # OpenRouter's word from upstream
        words = f"{words} {read_words(metadata.get('raw'), levels - 1)}".rstrip()
    field = error.get("param") or error.get("loc")
    return f"{words} ({field!s:.200})" if field else words


def split_payload(text: str) -> tuple[str, Any]:
    """Returns the words around a document that a text quotes, and what can be read of it."""
    if not (start := _PAYLOAD_START.search(text)):
        return text.strip(), None
    lead, payload = text[: start.start()].strip(), text[start.start() :]
    if payload[0] == "<":
        return lead, None
    with suppress(ValueError):
        if payload[0] == "b":  # LiteLLM quotes the bytes of a failed stream.
            payload = payload[2:-1].encode().decode("unicode_escape").encode("latin-1").decode()
    with suppress(ParseError, IndexError):  # SDKs and servers in Python quote a repr, not JSON.
        value, _, _, end = read_values(payload)[0]
        return f"{lead} {_PAYLOAD_START.split(payload[end:], 1)[0].strip()}".strip(), value
    return lead, [found[1] for found in _WORDS_IN_REPR.finditer(payload)]
