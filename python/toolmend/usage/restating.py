"""Asks a second model to restate a call that holds no arguments object, and checks its answer."""

import logging
import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from toolmend.errors import ToolmendError, ToolUsageError, UnknownToolError
from toolmend.names import similarity
from toolmend.names.keys import name_key
from toolmend.parsing.replies import find_calls
from toolmend.tools.binding import BoundCall
from toolmend.tools.finder import describe_found
from toolmend.usage.catalogue import Catalogue, Entry

logger = logging.getLogger("toolmend")

_INSTRUCTIONS = (
    "The user's text is an attempt to call a tool. Restate it as one JSON object, "
    '{"tool_name": "...", "arguments": {...}}, and write nothing else. Keep every value that '
    "the text gives, and invent none.\n\nTools:\n"
)
_MOST_TOOLS_SHOWN = 10
_WORD = re.compile(r"[\w.-]{1,100}")
_LOOKALIKE = 0.7


def restate(
    llm: Any,
    text: str,
    catalogue: Catalogue,
    meant: Entry | None,
    bind: Callable[[Entry, Any], BoundCall],
    attempts: int,
) -> tuple[Entry, BoundCall] | None:
    """The call in `text` as `llm` reads it. If the text named a tool, that is `meant`."""
    if meant:
        shown = [meant.tool]
    elif len(catalogue.entries) > _MOST_TOOLS_SHOWN:
        shown = catalogue.toolbox.search(text, _MOST_TOOLS_SHOWN)
    else:
        shown = list(catalogue.toolbox)
    messages = [
        {"role": "system", "content": _INSTRUCTIONS + describe_found(shown)},
        {"role": "user", "content": text},
    ]
    for _ in range(attempts):
        try:
            answer = llm.call(list(messages))
        except Exception:
            logger.exception("The function_calling_llm failed")
            return None
        answer = answer.model_dump_json() if isinstance(answer, BaseModel) else str(answer)
        try:
            entry, arguments = _call_in(answer, text, catalogue, meant)
            return entry, bind(entry, arguments)
        except ToolmendError as error:
            messages += [
                {"role": "assistant", "content": answer},
                {"role": "user", "content": str(error)},
            ]
    return None


def _call_in(
    answer: str, text: str, catalogue: Catalogue, meant: Entry | None
) -> tuple[Entry, Any]:
    calls = find_calls(answer)
    if meant and not calls and answer.strip():
        return meant, answer
    if len(calls) != 1:
        raise ToolUsageError("Answer with exactly one call.")
    entry = catalogue.resolve(calls[0].name)
    if (entry is not meant) if meant else _names_a_lookalike(text, catalogue, entry):
        raise ToolUsageError(f"The text does not ask for the tool {entry.name!r}.")
    return entry, calls[0]


def _names_a_lookalike(text: str, catalogue: Catalogue, entry: Entry) -> bool:
    """Whether the text holds something like the tool's name that doesn't resolve to it."""
    own = name_key(entry.name)
    for word in set(_WORD.findall(text)):
        key = name_key(word)
        if "_" in key and similarity(own, key) > _LOOKALIKE:
            try:
                if catalogue.resolve(word) is not entry:
                    return True
            except UnknownToolError:
                return True
    return False
