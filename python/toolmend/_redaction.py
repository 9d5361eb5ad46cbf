"""Keeps credentials out of text that goes to a model, a log or an error."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

MASK = "[redacted]"

_SHORTEST_SECRET = 6  # Shorter ones are stand-ins such as "none", and would garble messages.
_SHORTEST_PIECE = 4
_LONGEST_PLAIN_VALUE = 11

_SECRET_WORD = (
    r"(?:keys?|token|secrets?|passw(?:or)?d|passphrase|(?<!by)(?<!com)pass|pwd|auth|authorization"
    r"|credentials?|cookie|(?<=_)pat)"
)
# The last word of a name that only tells about a credential: `TOKEN_FILE`, `SSH_AUTH_SOCK`.
_ABOUT = (
    r"(?:file|path|dir|folder|url|uri|endpoint|host|port|sock|domain|type|mode|method|provider"
    r"|name|user|header|prefix|limit|count|length|size|ttl|expiry|enabled|required)"
)
_SECRET_NAME = re.compile(
    rf"(?i)(?!(?:old)?pwd$|.*(?:[_.-]|(?-i:(?<=[a-z])(?=[A-Z]))){_ABOUT}$)"
    rf".*{_SECRET_WORD}(?:(?![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"
)
_VALUE_PART = re.compile(r"[^\s/?#&=:@;,]+")
# Pydantic and reprlib shorten a long value to both its ends.
_SHORTENED = re.compile(r"(?<!\S)\S{0,200}(?:\.\.\.|…)\S{0,200}")
_QUERY_VALUE = re.compile(r"([?&][\w.%\[\]-]{1,100}=)([^\s&#'\"<>)]+)")

# In running text, `key` alone is most often a dict's, and `token_ids` a tokenizer's.
_KEY = (
    r"(?:api|access|secret|private|account|auth|subscription|signing|encryption|master"
    r"|\bx-[a-z-]{1,30})[_ -]?key"
)
_PASSWORD = r"secret|passw(?:or)?d|passphrase|pwd|(?<=[_-])pass"
_SUFFIX = rf"(?:_(?!{_ABOUT}\b)[a-z\d]{{1,20}}){{0,3}}"
_CREDENTIAL = rf"(?:(?:{_KEY}|{_PASSWORD}|(?-i:TOKEN)){_SUFFIX}|token|\bx-auth)"
# What a line of source assigns: `token = lexer.next_token()`.
_CODE = r"(?:await\ |new\ )?[a-z_.]{1,80}[(\[] | self\. | None\b"
_NAMED_VALUE = rf"""(?ix)
    ( (?-x:{_CREDENTIAL})
      (?: \\?["']\s{{0,2}}:\s{{0,2}}
        | ["']\]\ ?=\ ?(?=b?["'])
        | \ =\ (?!{_CODE})
        | (?!\ =\ )\s?=(?!=|[a-z_]{{1,40}}\.[a-z_.]{{1,40}}\()\s?
        | :\s?(?=b?["']|\S{{0,40}}\d) )
      # Before letters alone, a colon may be prose: "Unexpected token: near line 3".
    | (?-x:(?:{_KEY}|(?<=[_-])(?:{_PASSWORD}|token)|\bx-auth){_SUFFIX}):\ ?
    | (?:{_PASSWORD}):\ ?(?=\S{{1,200}}(?:[\r\n]|$)) )
    (?: b?\\?"[^"\r\n]+" | b?'(?:[^'\\\r\n]|\\.)+' | (?:b?["'])?[^\s&;,"')]+ )
"""
# Each pattern's groups stay, and the rest of its match goes.
_SHAPES = (
    r"(?s)(-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----).*?(?=-----END |\Z)",
    r"(://[^\s/:@]{0,200}:)(?!\d+/)\S{1,500}(?=@)|(://)[^\s/:@]{12,500}(?=@)",
    r"""((?<![\w-])(?:-u|--user)(?:["'], ["']| )[\w.@-]{1,100}:)(?!\d+\b)[^\s"']+""",
    r"(\bBearer )[\w.~+/=%-]{12,}|(/bot\d+:)[\w-]{20,}"
    r"|((?:hooks\.slack\.com/services|/api/webhooks)/)[\w/-]{20,}"
    r"|\b(?:[sr]k[-_]|gh[opsu]_|github_pat_|xox[a-z]-|hf_|gsk_|AKIA|AIza|eyJ)[\w.-]{16,}",
)
# These are slower, and tried only on a text that has one of their words.
_WORDS = re.compile("key|token|secret|pass|pwd|auth|credential|cookie")
_NAMED_SHAPES = (
    # A header as a pair, as ASGI and httpx show them.
    rf"""(?i)([(\[]b?["'][\w-]{{0,40}}?(?:{_CREDENTIAL}|authorization|cookie)["'], ?b?(?=["']))"""
    r"""(?:"[^"\r\n]+"|'[^'\r\n]+')(?=[)\]])""",
    r"""(?i)(\b(?:authorization|cookie)\\?["']?\s{0,2}[:=]\s{0,2}(?:b?\\?["'])?)[^\r\n"']+""",
    _NAMED_VALUE,
    rf"(?i)(<[\w:]{{0,40}}?{_CREDENTIAL}>)[^<]{{1,500}}(?=</)",
    rf"""(?i)(--[\w-]{{0,40}}{_SECRET_WORD}(?:["'], ["']| ))[^\s"']+""",
)


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    """Whether a variable, header or parameter of this name holds a credential."""
    return _SECRET_NAME.match(name) is not None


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
    named = _NAMED_SHAPES if _WORDS.search(text.lower()) else ()
    for pattern in (*_SHAPES, *named):
        text = re.sub(pattern, lambda found: "".join(found.groups("")) + MASK, text)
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
