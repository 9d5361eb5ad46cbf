"""Asks a second model to restate a call that holds no arguments object, and checks its answer."""

import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from toolmend._mend import PlannedCall, Policy, read_text_calls
from toolmend._tools import describe_found
from toolmend._wire import Call
from toolmend.errors import ToolmendError, ToolUsageError
from toolmend.events import log_failure
from toolmend.names import name_key, similarity
from toolmend.usage._entries import Entries, Entry

_INSTRUCTIONS = (
    "The user's text is an attempt to call a tool. Restate it as one JSON object, "
    '{"tool_name": "...", "arguments": {...}}, and write nothing else. Keep every value that '
    "the text gives, and invent none.\n\nTools:\n"
)
_ATTEMPTS = 3
_MOST_TOOLS_SHOWN = 10
_WORD = re.compile(r"\w[\w-]{0,100}")
_ACTION = re.compile(r"^[ *]{0,8}Action[ *]{0,3}:[ *]{0,3}(\w.{0,200})", re.M)
# Plain words need more likeness to count as a name: "my account" is no rival of `lock_account`.
_ALIKE, _ALIKE_IN_PROSE = 0.7, 0.85


def restate(
    llm: Any, text: str, entries: Entries, meant: Entry | None, plan: Callable[[Call], PlannedCall]
) -> PlannedCall | None:
    """Returns the call in `text` as `llm` reads it. If the text named a tool, that is `meant`."""
    if not text.strip():
        return None
    shown = [meant.tool] if meant else list(entries.catalogue)
    if len(shown) > _MOST_TOOLS_SHOWN:
        shown = entries.catalogue.search(text, _MOST_TOOLS_SHOWN)
    messages = [
        {"role": "system", "content": _INSTRUCTIONS + describe_found(shown)},
        {"role": "user", "content": text},
    ]
    with log_failure("The function_calling_llm failed"):
        for _ in range(_ATTEMPTS):
            answer = llm.call(list(messages))
            answer = answer.model_dump_json() if isinstance(answer, BaseModel) else str(answer)
            try:
                planned = plan(_read_call(answer, text, entries, meant))
                if planned.error is None:
                    return planned
                raise planned.error
            except ToolmendError as error:
                messages += [
                    {"role": "assistant", "content": answer},
                    {"role": "user", "content": str(error)},
                ]
    return None


def _read_call(answer: str, text: str, entries: Entries, meant: Entry | None) -> Call:
    policy = Policy(text_calls="any", asks_again=False)
    calls, verdict = read_text_calls(entries.catalogue, answer, None, policy)
    if error := getattr(verdict, "error", None):
        raise error
    if meant and not calls and answer.strip():
        return Call(meant.key, answer)
    if len(calls) != 1:
        raise ToolUsageError("Answer with exactly one call.")
    entry = entries.resolve(calls[0].name)
    if (entry is not meant) if meant else _names_another(text, entries, entry):
        raise ToolUsageError(f"The text does not ask for the tool {entry.name!r}.")
    return calls[0]


def _names_another(text: str, entries: Entries, entry: Entry) -> bool:
    """Whether the text holds a tool's name, or what looks like one, that doesn't mean `entry`."""
    own, words = name_key(entry.name), _WORD.findall(text)
    names = set(_ACTION.findall(text))
    for word in set(words):
        key = name_key(word)
        if "_" in key and (entries.catalogue.get(key) or similarity(own, key) > _ALIKE):
            names.add(word)
    length = own.count("_") + 1
    for start in range(len(words) - length + 1):
        phrase = " ".join(words[start : start + length])
        key = name_key(phrase)
        if key.count("_") < length and similarity(own, key) > _ALIKE_IN_PROSE:
            names.add(phrase)
    return any(entries.find(name) is not entry for name in names)
