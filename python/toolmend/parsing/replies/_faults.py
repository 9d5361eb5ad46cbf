"""The errors of a reply, with offsets that count from its start."""

import re

from toolmend.errors import ParseError
from toolmend.parsing._arguments import Repair

_LAST_WORD = re.compile(r"\s*(?:[^\s>\]}]{1,250}\s*)?\Z")


def cut_short(text: str) -> ParseError:
    message = "The reply ends in the middle of a tool call. Send the whole call again."
    return ParseError(message, "truncated", len(text))


def unclear(reason: str, offset: int) -> ParseError:
    message = f"The tool call can't be used at character {offset}. {reason}."
    return ParseError(message, "ambiguous", offset)


def expected(what: str, text: str, position: int) -> ParseError:
    if _LAST_WORD.match(text, position):
        return cut_short(text)
    return unclear(f"Expected {what}", position)


def moved(error: ParseError, start: int) -> ParseError:
    """An error in a piece of the reply that begins at `start`, as an error in the reply."""
    offset = start + error.offset
    message = str(error).replace(f"character {error.offset}", f"character {offset}", 1)
    return ParseError(message, error.kind, offset)


def moved_repairs(repairs: tuple[Repair, ...], start: int) -> tuple[Repair, ...]:
    return tuple(repair._replace(offset=start + repair.offset) for repair in repairs)
