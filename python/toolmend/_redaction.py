"""Keeps credentials out of text that goes to a model, a log or an error."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote

MASK = "[redacted]"

_SHORTEST_SECRET = 6  # Shorter ones are stand-ins such as "none", and would garble messages.
_SHORTEST_PIECE = 4
_LONGEST_PLAIN_VALUE = 11

_SECRET_WORD = r"(?:key|token|secret|passw(?:or)?d|pwd|auth|authorization|credentials?|cookie)"
_SECRET_NAME = re.compile(rf"{_SECRET_WORD}(?<!^pwd)(?<!oldpwd)$", re.I)
_VALUE_PART = re.compile(r"[^\s/?#&=:@;,]+")
# Pydantic and reprlib shorten a long value to both its ends.
_SHORTENED = re.compile(r"(?<!\S)\S{0,200}(?:\.\.\.|…)\S{0,200}")
_URL_PASSWORD = re.compile(
    r"(://[^\s/:@]{0,200}:)(?!\d+/)\S{1,500}(?=@)|(://)[^\s/:@]{12,500}(?=@)"
)
_QUERY_VALUE = re.compile(r"([?&][\w.%\[\]-]{1,100}=)([^\s&#'\"<>)]+)")
_HEADER_VALUE = re.compile(
    r"""(\b(?:authorization|cookie)\\?["']?\s{0,2}[:=]\s{0,2}\\?["']?)[^\r\n"']+""", re.I
)
_NAMED_VALUE = re.compile(
    r"((?:(?:api|access|secret|private|account)[_ -]?key|token|secret|passw(?:or)?d|pwd)"
    r"""(?:\\?["']\s{0,2}:\s{0,2}|\s?=\s?|:\s?(?=["']|\S{0,40}\d)))"""
    r"""(?:\\?"[^"\r\n]+"|'[^'\r\n]+'|[^\s&;,"')]+)""",
    re.I,
)
_OPTION_VALUE = re.compile(rf"""(--[\w-]{{0,40}}{_SECRET_WORD}(?:["'], ["']| ))[^\s"']+""", re.I)
_TOKEN = re.compile(
    r"(\bBearer )[\w.~+/=%-]{12,}|(/bot\d+:)[\w-]{20,}"
    r"|\b(?:[sr]k[-_]|gh[opsu]_|github_pat_|xox[a-z]-|hf_|gsk_|AKIA|AIza|eyJ)[\w.-]{16,}"
)


def is_secret_name(name: str) -> bool:
    """Whether a variable, header or parameter of this name holds a credential."""
    return _SECRET_NAME.search(name) is not None


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """The text without `secrets`, the environment's keys, and whatever is shaped like a key.

    Secrets are also found percent-encoded, JSON-escaped, in their parts and shortened.
    """
    inherited = [value for name, value in os.environ.items() if is_secret_name(name)]
    known = {form for secret in secrets for form in _forms(secret, *_VALUE_PART.findall(secret))}
    known.update(_forms(*inherited))
    for form in sorted(known, key=len, reverse=True):
        text = text.replace(form, MASK)
    text = _SHORTENED.sub(lambda found: MASK if _is_end_of(found[0], known) else found[0], text)
    text = _QUERY_VALUE.sub(_query_value, text)
    for pattern in (_URL_PASSWORD, _HEADER_VALUE, _NAMED_VALUE, _OPTION_VALUE, _TOKEN):
        text = pattern.sub(lambda found: "".join(found.groups("")) + MASK, text)
    return text


def _forms(*secrets: str) -> Iterator[str]:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            escaped, raw = json.dumps(secret)[1:-1], secret.encode(errors="replace")
            yield from (secret, unquote(secret), quote(raw), quote(raw, safe=""), quote_plus(raw))
            yield re.sub("%..", lambda code: code[0].lower(), quote(raw, safe=""))
            yield from (escaped, escaped.replace("/", r"\/"), repr(secret)[1:-1])


def _is_end_of(shortened: str, secrets: set[str]) -> bool:
    head, *_, tail = re.split(r"\.\.\.|…", shortened)
    return any(
        secret[:_SHORTEST_PIECE] in head or secret[-_SHORTEST_PIECE:] in tail for secret in secrets
    )


def _query_value(found: re.Match[str]) -> str:
    """Keys travel under any name, so only a short value of a harmless one may pass."""
    is_plain = len(found[2]) <= _LONGEST_PLAIN_VALUE and not is_secret_name(found[1][:-1])
    return found[0] if is_plain else found[1] + MASK
