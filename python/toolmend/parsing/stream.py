"""`StreamParser`: previews of a value that is still arriving.

The backend follows one value. Finding it among words and reasoning is done here.
"""

import re

from toolmend import _markers as markers
from toolmend._backend import core
from toolmend.errors import ParseError
from toolmend.parsing._arguments import MAX_DEPTH, MAX_LENGTH, Parsed, is_footnote, parse
from toolmend.parsing._refusals import refusal

# No marker is longer, so one that is split between two pieces is found in this much of the first.
_MARKER_LENGTH = 64
# Words are read in slices, so that many brackets among them don't each copy a long piece.
_SLICE = 2048
# At the end of a piece, it is undecided whether these begin an array or a marker.
_MARKER_STARTS = frozenset(
    marker[:end]
    for marker in (*markers.REASONING_PAIRS, *markers.LONE_CLOSERS)
    if marker[0] == "["
    for end in range(1, len(marker))
)
# Markers and brackets. Each alternative begins with a literal, which makes search quick.
_UNDECIDED = "|".join(rf"{re.escape(start)}\Z" for start in _MARKER_STARTS)
_LANDMARK = (
    rf"{markers.REASONING_OPENER}|{markers.REASONING_CLOSER}|{_UNDECIDED}|\{{|\}}|\[|\]|\(|\)"
)


class StreamParser(core.Stream):
    """Reads an object or array piece by piece, and shows what there is of it so far.

    `feed(text)` takes the next piece, `value` is a preview, and `finish()` is the verdict.
    A preview is for showing, never for running. Previews share their parts, so make a deep copy
    of one before you change it.

    >>> parser = StreamParser()
    >>> parser.feed('{"city": "Por')
    >>> parser.value
    {'city': 'Por'}
    >>> parser.feed('to"}')
    >>> parser.finish().value
    {'city': 'Porto'}
    """

    def __init__(self) -> None:
        super().__init__()
        self._room = MAX_LENGTH
        self._refused: tuple[str, int] | None = None
        self._words = _Words()
        # These two differ while a bracket among words has yet to show that it opens the value.
        self._shown = core.Preview(MAX_DEPTH)
        self._reading: core.Preview | None = None
        self._following = False

    def finish(self) -> Parsed:
        """What `parse` says of all the text so far: the value and its repairs, or `ParseError`."""
        return parse("".join(self._pieces))

    def _feed(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"a piece must be a string, not {type(text).__name__}")
        if self._refused:
            raise self._refusal(*self._refused)
        if not text:
            return
        self._pieces.append(text)
        self._room -= len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))
        if self._room < 0:
            raise self._refusal("too_long", 0)
        self._read(text)

    def _read_after(self, text: str, stop: int) -> None:
        """The Rust core calls this when the value that is shown stops inside a piece."""
        self._stop(self._shown, text[stop:], 0)
        if stop < len(text):
            self._read(text[stop:])

    def _read(self, piece: str) -> None:
        """Reads words and values by turns."""
        for start in range(0, len(piece), _SLICE):
            text = piece[start : start + _SLICE]
            while text:
                if self._reading is None:
                    if not (text := self._words.skip(text)):
                        break
                    self._reading = core.Preview(MAX_DEPTH)
                stop = self._reading.feed(text)
                if not self._following and not (self._words.seen and _is_slight(self._reading)):
                    self._shown, self._following = self._reading, True
                if stop is None:
                    break
                text = text[stop:]
                self._stop(self._reading, text, max(len(piece) - start - _SLICE, 0))

    def _stop(self, preview: "core.Preview", rest: str, unread: int) -> None:
        """Ends a value that has closed or can't be followed. `unread` characters follow `rest`."""
        if preview.depth == MAX_DEPTH and rest.startswith(("{", "[")):
            raise self._refusal("too_deep", sum(map(len, self._pieces)) - unread - len(rest))
        self._words.resume(preview.depth, found=not _is_slight(preview))
        self._reading, self._following = None, False

    def _refusal(self, reason: str, offset: int) -> ParseError:
        self._refused, self._following = (reason, offset), False
        return refusal("".join(self._pieces), reason, offset)


def _is_slight(preview: "core.Preview") -> bool:
    """Whether a value is empty or a footnote such as `[1]`, which gives way to the next."""
    value = preview.value
    return not value or is_footnote(value)


class _Words:
    """Skips the text around values, up to a bracket that may open the one to show."""

    def __init__(self) -> None:
        self.seen = False
        self._wanted = True
        self._brackets = 0  # what stands inside them is part of something unread
        self._closer = ""  # of the reasoning that is open
        self._tail = ""
        self._ended = False

    def skip(self, text: str) -> str:
        """The text from that bracket on, or "" if there is none yet."""
        if text[0] == "{" and self._wanted and not (self._brackets or self._closer or self._tail):
            return text  # the usual start, which then never compiles the pattern of markers
        text, at, self._tail = self._tail + text, 0, ""
        while not self._ended:
            if self._closer:
                if (end := text.find(self._closer, at)) < 0:
                    break
                at, self._closer, self.seen = end + len(self._closer), "", False
            found = re.compile(_LANDMARK).search(text, at)
            if not self.seen and (words := text[at : found.start() if found else None].lstrip()):
                self.seen = True
                # After a quote, a bracket is inside a string or is the value of a key.
                self._wanted &= words[0] not in "\"'"
            if not found or (found[0] in _MARKER_STARTS and found.end() == len(text)):
                break
            mark, at = found[0], found.end()
            if mark.startswith("</") or mark in markers.LONE_CLOSERS:
                # The prompt opened the reasoning, so all that came before was part of it.
                self.seen, self._wanted, self._brackets = False, True, 0
            elif len(mark) > 1:
                self._closer = markers.closer_of(mark)
            elif mark in "{[" and self._wanted and not self._brackets:
                return text[found.start() :]
            else:
                self.seen = True
                self._brackets = max(self._brackets + (1 if mark in "{[(" else -1), 0)
        self._tail = text[max(at, len(text) - _MARKER_LENGTH) :]
        return ""

    def resume(self, open_brackets: int, *, found: bool) -> None:
        """Takes over after a value, which was `found` if it had substance."""
        # In the rest of a value that the text began with, a marker is content.
        self._ended = found and open_brackets > 0 and not self.seen
        self.seen, self._wanted, self._brackets = True, not found, open_brackets
