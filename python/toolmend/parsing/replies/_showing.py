"""What of a reply may be shown: its text and its reasoning, without markup, whole or streamed."""

import re
from bisect import bisect_left
from collections.abc import Collection
from functools import lru_cache
from typing import Literal

from toolmend._markers import (
    END_TOKEN,
    FRAME_TOKEN,
    REASONING_CLOSER,
    REASONING_OPENER,
    closer_of,
)
from toolmend.parsing.replies._bodies import FIRST_KEY
from toolmend.parsing.replies._formats import CALL_TAG, FORMATS, INNER_MARKERS, NAME
from toolmend.parsing.replies._reply import (
    IsTool,
    Match,
    compile_pattern,
    find_closing,
    skip,
    unescape,
)
from toolmend.parsing.replies._scan import Scanner, scan

Piece = tuple[Literal["text", "reasoning"], str]

_CONTEXT = 200
_LONGEST_TAIL = 300
# A suspect is judged again only once the reply has grown by this part, which keeps time linear.
_GROWTH = 32

# Apriel's opener is a sentence that any model may write, so only its closer counts here.
_MARKER = (
    rf"(?P<opener>(?!Here)(?:{REASONING_OPENER})|\Aanalysis(?=[A-Z]))"
    f"|(?P<closer>{REASONING_CLOSER})|{FRAME_TOKEN}|{END_TOKEN}"
    rf"|<{CALL_TAG}>\s{{0,9}}(?:\[\]\s{{0,9}})?</{CALL_TAG}>"  # a block of no calls
    r"|<s>|<\|channel\|>(?:commentary|final)[^{\n]{0,30}?<\|message\|>"
)
_MARKERS = rf"(?=[<\[◁ta])(?:{_MARKER})"
_MARKER_SIGNS = Scanner([r"<[^\s<>]{1,40}>", r"\[(?:/?THINK|BEGIN |END |e~|\|)", "◁"])
# What ends harmony's reasoning once a server has stripped its tokens.
_STRIPPED_CLOSER = "assistant(?:final|commentary|analysis|(?= to=))"
# The line before a marker that is one of its words, or is in its inline code or quotation.
_SPOKEN_OF = re.compile(
    r"(?:[^\W\d][,:]? |\(| ['“‘])(?<!\|>assistant )\Z"
    r"|\A(?:[^`]|```|`[^`]+`)*`(?!``)[^`]*\Z"
    r'|\A(?:[^"]*"[^"]*")*[^"]*"[^"]*\Z'
)
_BRACKET = re.compile(r"[({]")
_QUOTES = " \"'"  # They end a string that is still being written, so that it hides its content.
_NOUN = r" (?:tags?|tokens?|and|or|is)\b"

# What goes with a call that follows it: a fence, brackets, a label's emphasis, a wrapper.
_LEAD = (
    r"(?:(?:```\w{0,20}(?!\w)|<(?:json|tools?)>)\s{0,20}(?!\s)|```)?"
    r"""(?:\[[\[(]?[\s("']{0,20}(?![\s("'])|\(["']|[*#]{1,4}(?![*#]) ?|(?<![^\n])[`"'])?"""
    r"(?:print\(|function )?"
)
_WORD = r"(?<![\w.])[^\W\d][\w.\\/-]{0,199}"
_OPENERS = "|".join([f"(?:{row.behind})?{row.opener}" for row in FORMATS] + INNER_MARKERS)
# ReAct's thought is reasoning if a call follows its line, and otherwise part of the answer.
_THOUGHT = r"T(?:hought|HOUGHT)[* \d]{0,4}[:：]\**"
_CALL = (
    rf"{_OPENERS}|<function>|\b{_THOUGHT}\s*.*"
    r"|\b(?:(?:assistant)?(?:commentary|analysis) ?)?to=(?!user<|self<)\w"
    r"|\b(?:call:|functions\.|default_api\.)\w"
    r"|\b(?i:action)(?: ?\d{1,3})?(?:[ _]?(?i:input))?[* ]{0,3}[:：]"
    rf"""|\{{\s*\\?["'“]?{FIRST_KEY}|\[\s*["']?{NAME}\("""
)
_NAMED_CALL = (
    rf"""(?:<|\{{\s*["'])?(?P<name>{_WORD})"""
    r"""(?=["']? ?\(|["'][:,] ?\{|\s*\{|[\[<]\w| ?/?>| \w+=)"""
)
_MARKUP = f"(?P<call>{_LEAD}(?:{_CALL}))|{_MARKER}|{_LEAD}{_NAMED_CALL}"
# An end of the text that more text may turn into markup. The tests hold every format to it.
_TAIL = (
    rf"(?=\S){_LEAD}(?:"
    # A tag that is not closed, or one that the next words decide about.
    rf"<(?: ?|[^\s<>]{{1,200}}(?: [\w.-]{{0,200}})?)|(?!Here)(?:{REASONING_OPENER}) ?\w{{0,6}}"
    # A special token, and the words of a header after it.
    r"|< ?[|｜][^>\n]{0,60}(?:>\S{0,200} ?\S{0,30})?"
    # Tokens in other brackets, a fence, and Functionary's signs.
    r"|\[[^\s\[\]]{0,200}\[?(?: [A-Z ]{0,20})?|\](?:<\S{0,40} ?\w*)?|◁\S{0,8}|``?|\("
    r"""|(?<![\w"'/])>(?:>|>>\S{0,200}\n?)?"""
    # An object up to its first key.
    r"""|\{\s{0,80}\\?["'“]?[\w.-]{0,200}\\?["'”]?:?\s?"""
    # A word, and what may stand between it and its arguments or its colon.
    rf"""|(?P<word>{_WORD})(?:["'],? ?|\r?\n *|[\[<=:]\S{{0,20}}"""
    r"|(?<=(?i:tion|ught))[ *\d]{1,5}|(?<=commentary) (?:t|to=?)?)?"
    r"|)\Z"
)
# In a chunk without one of these, only the last word can begin markup.
_SIGN = re.compile(r"[<>\[\]({`:：=◁*#\n]|ction|CTION|hought|HOUGHT|analysis|assistant|commentary")
_FIRST_WORDS = (
    "action thought print default_api. functions. call commentary analysis "
    "assistantcommentary assistantanalysis assistantfinal"
)
# What must follow a suspect before the reader's verdict on it can be trusted.
_ENOUGH = r"(?:\S*\s+){3}|.{300}|(?s:.*)"


class Openers:
    """The words with which a call may begin. Make it once for a large set of tools."""

    def __init__(self, names: Collection[str]) -> None:
        words = (*names, *_FIRST_WORDS.split(), *(row.behind for row in FORMATS))
        self._words = sorted(map(_fold, words))
        self.may_begin = lru_cache(1024)(self._may_begin)

    def _may_begin(self, word: str) -> bool:
        """Whether a growing word may become one of them, or is compound, as a misspelled name."""
        index = bisect_left(self._words, start := _fold(word)) % len(self._words)
        return "_" in word or self._words[index].startswith(start)


def _fold(word: str) -> str:
    """Drops what differs between spellings of one name, such as getTides and get-tides."""
    return word.lower().strip("\\\"'").replace("_", "").replace("-", "")


class TextFilter:
    """Sorts a stream of text into what can be shown, as text or as reasoning.

    It holds back an end that may yet become markup. Where a call may have begun, it holds back all
    from there on, until the reader finds no call at that place or the stream closes.
    """

    _length = 0
    _held = ""
    _start = 0
    """Where the text that is held starts, if a call may have begun there."""
    _due = 0
    """The length at which the reader is asked about that call; 0 without one."""
    _cleared = 0
    """The length up to which the reader found no call."""
    _context = ""
    """The end of the text before what is held."""
    _closer = ""
    """The pattern that ends the reasoning that is open."""
    _fences = 0
    _has_text = _has_markers = _speaks_of_markers = False

    def __init__(self, openers: Openers, is_tool: IsTool) -> None:
        self._openers = openers
        self._is_tool = is_tool
        self._chunks: list[str] = []

    def feed(self, chunk: str) -> list[Piece]:
        """Takes the next chunk, and gives what can be shown now."""
        self._chunks.append(chunk)
        self._length += len(chunk)
        if self._due:
            return self._ask_reader() if self._length >= self._due else []
        text = self._held + chunk
        if _SIGN.search(text) or self._closer is _STRIPPED_CLOSER:
            return self.sort(text, _MARKUP)
        word = text[-_LONGEST_TAIL:].rpartition(" ")[2]
        self._held = word if self._may_begin(word) else ""
        text = text.removesuffix(self._held)
        self._context = self._context[-_CONTEXT:] + text
        return self._show(text)

    def close(self, has_calls: bool) -> list[Piece]:
        """Gives what is still held: with `has_calls`, only the words among the calls."""
        text = "".join(self._chunks)
        start = self._start if self._due else len(text) - len(self._held)
        if not has_calls:
            return self.sort(text[start:])
        pieces: list[Piece] = []
        for each in scan(text, is_tool=self._is_tool).segments:
            held = text[max(each.start, start) : each.end]
            if each.kind == "reasoning" and (label := re.match(rf"[\W\d]*{_THOUGHT}", held)):
                pieces.append(("reasoning", held[label.end() :].strip()))
            elif each.kind in ("words", "quote", "reasoning"):
                pieces += self.sort(held)
        return pieces

    def sort(self, text: str, markup: str = _MARKERS) -> list[Piece]:
        """Shows `text`, the end of the stream so far, up to any call that may begin in it.

        With the default `markup` the text is the last, and all of it is shown.
        """
        shown = position = len(self._context)
        text = self._context + text
        offset = self._length - len(text)
        end = len(text) if markup is _MARKERS else self._find_tail(text, position)
        pieces: list[Piece] = []
        while position < end and (
            match := compile_pattern(self._closer or markup).search(text, position)
        ):
            start, position = match.span()
            if start >= end:
                break
            if match.lastgroup not in ("call", "name"):
                pieces += self._show(text[shown:start])
                shown = start
                if self._closer or not self._is_spoken_of(match):
                    if match.lastgroup == "closer" and not self._has_markers:
                        # The prompt opened the reasoning.
                        pieces = [("reasoning", piece) for _, piece in pieces]
                    self._follow(match)
                    shown = position
            elif match["call"] or (
                self._may_begin(match["name"]) and self._is_tool(unescape(match["name"]))
            ):
                if bracket := _BRACKET.search(text, start, position + 1):
                    position = max(position, find_closing(text + _QUOTES, bracket.start())[0])
                if offset + skip(_ENOUGH, text, position) >= self._cleared:
                    end, self._start = start, offset + start
                    self._due = self._length + max(len(text) - start, self._length // _GROWTH)
                    break
        end = max(end, shown)
        self._context, self._held = text[:end][-_CONTEXT:], text[end:]
        return pieces + self._show(text[shown:end])

    def _ask_reader(self) -> list[Piece]:
        """Has the reader find the first call in what is held, and releases what precedes it."""
        text = "".join(self._chunks)
        self._cleared, self._due = len(text), 0
        for each in scan(text, is_tool=self._is_tool).segments:
            if each.end > self._start and each.kind in ("marked", "list", "bare"):
                self._cleared = min(self._cleared, each.start)
        return self.sort(text[self._start :], _MARKUP)

    def _may_begin(self, word: str) -> bool:
        """A bare call runs where it opens the reply, so a lower-case first word may be a typo."""
        is_first = not (self._has_text or self._closer) and "a" <= word[:1] <= "z"
        return is_first or self._openers.may_begin(word)

    def _find_tail(self, text: str, position: int) -> int:
        """Finds where the end that may yet become markup begins."""
        if self._closer is _STRIPPED_CLOSER:  # It is glued to the last word.
            return len(text) - len("assistantcommentary")
        position = max(position, len(text) - _LONGEST_TAIL)
        while tail := compile_pattern(_TAIL).search(text, position):
            if tail[0].startswith("[") or self._may_begin(tail["word"] or ""):
                return tail.start()
            position = tail.end("word")
        return len(text)

    def _is_spoken_of(self, marker: Match) -> bool:
        """Whether a marker is quoted, a word of a sentence, or the answer's own markup."""
        text, start = marker.string, marker.start()
        line = text[max(start - _CONTEXT, 0) : start].rpartition("\n")[2]
        if (
            self._fences % 2
            or _SPOKEN_OF.search(line)
            or (marker["opener"] and compile_pattern(_NOUN).match(text, marker.end()))
            or (self._speaks_of_markers and (marker["closer"] or marker[0].startswith("</")))
            or (marker[0] in ("<s>", "<answer>") and not self._has_markers)
        ):
            self._speaks_of_markers = True
            return True
        return False

    def _follow(self, marker: Match) -> None:
        """Follows a marker into or out of reasoning."""
        self._has_markers = True
        if marker.lastgroup != "opener":
            self._closer = ""
        elif marker[0] == "analysis":
            self._closer = _STRIPPED_CLOSER
        else:
            self._closer = re.escape(closer_of(marker[0]))

    def _show(self, text: str) -> list[Piece]:
        if not (self._closer or self._has_text):
            if self._has_markers:
                text = text.lstrip()
            self._has_text = bool(text.strip())
        if "`" in text and not self._closer:
            self._fences += text.count("```")
        return [("reasoning" if self._closer else "text", text)] if text else []


_NO_TOOLS = Openers(())


def split_reasoning(text: str) -> tuple[str, str]:
    """Splits a reply into its visible text and its reasoning, without a family's tokens.

    A reply without such markup, or that only speaks of it, is its own visible text.
    """
    if not (_MARKER_SIGNS.occurs_in(text) or text.startswith("analysis")):
        return text, ""
    pieces = TextFilter(_NO_TOOLS, bool).sort(text)
    visible = "".join(piece for kind, piece in pieces if kind == "text")
    reasoning = "".join(piece for kind, piece in pieces if kind == "reasoning")
    if visible != text:
        visible = visible.strip()
    return visible, reasoning.strip()
