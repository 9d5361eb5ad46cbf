"""What is safe to show of a reply while it streams."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

from toolmend._mend.plan import Answer
from toolmend._mend.policy import Policy
from toolmend._mend.reading import load_reader, read_turn
from toolmend._mend.wrappers import BUNDLE_NAMES
from toolmend._tools import Catalogue
from toolmend._wire import History, Json, Piece, ProviderShape, Stream, Turn
from toolmend.errors import ParseError

_openers: WeakKeyDictionary[Catalogue, Any] = WeakKeyDictionary()


class Shown(NamedTuple):
    """The next piece of a reply's text or reasoning, or a preview of a call.

    For a call, `text` is the next piece of its arguments as written, and `arguments` all of them so
    far. Both are unchecked: only show them. `position` counts the calls of the reply.
    """

    kind: Literal["text", "reasoning", "call"]
    text: str
    tool_name: str = ""
    arguments: Json | None = None
    position: int = 0
    id: str | None = None


class Preview:
    """The value of a JSON text that is still being written."""

    def __init__(self) -> None:
        from toolmend.parsing.stream import StreamParser

        self._parser: StreamParser | None = StreamParser()
        self.value: Any = None

    def feed(self, piece: str) -> bool:
        """Takes more text, and returns whether the value has grown."""
        if self._parser is None:
            return False
        try:
            self._parser.feed(piece)
        except ParseError:  # Past a limit. The verdict comes when the reply is read.
            self._parser = None
            return False
        earlier, self.value = self.value, self._parser.value
        return self.value is not earlier


class Screen:
    """Turns the pieces of one reply into what may be shown, holding back what may be a call."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._filter = make_text_filter(catalogue)
        self._previews: dict[int, Preview] = {}
        self._names: dict[str, str] = {}

    def feed(self, piece: Piece) -> list[Shown]:
        """Takes the next piece, and returns what can be shown now."""
        if piece.kind == "text":
            return [Shown(*each) for each in self._filter.feed(piece.text)]
        if piece.kind == "reasoning":
            return [Shown("reasoning", piece.text)]
        if piece.position not in self._previews:
            self._previews[piece.position] = Preview()
        (preview := self._previews[piece.position]).feed(piece.text)
        return [self._show_call(piece, preview.value)]

    def close(self, turn: Turn, verdict: object) -> list[Shown]:
        """Returns the rest, given the turn and verdict of `read_turn` or of the plan."""
        shown = [Shown(*each) for each in self._filter.close(not isinstance(verdict, Answer))]
        for position, call in enumerate(turn.calls):
            if call.reply and not call.fault and not self._previews:
                piece = Piece("call", call.dump_arguments(), position, None, call.name)
                shown.append(self._show_call(piece, call.arguments.arguments))
        return shown

    def _show_call(self, piece: Piece, value: Any) -> Shown:
        if piece.name not in self._names:
            tool = self._catalogue.find(piece.name)
            self._names[piece.name] = tool.name if tool else piece.name
        name, arguments = self._names[piece.name], value if isinstance(value, dict) else {}
        return Shown("call", piece.text, name, arguments, piece.position, piece.id)


class Watch:
    """Iterates, sync or async, over what is safe to show of a stream.

    Afterwards `handle` or `plan` takes it in the stream's place, and reads what is left.
    """

    def __init__(
        self, events: Any, catalogue: Catalogue, policy: Policy, history: Sequence[Any]
    ) -> None:
        events = events.get("stream", [events]) if isinstance(events, dict) else events
        self._events = aiter(events) if is_async(events) else iter(events)
        self._catalogue, self._policy, self._history = catalogue, policy, history
        self._stream, self._screen = Stream(), Screen(catalogue)
        self._read: tuple[ProviderShape, Turn] | None = None

    def __iter__(self) -> Iterator[Shown]:
        if is_async(self._events):
            raise TypeError("This stream is async: use `async for`, and ahandle.")
        for event in self._events:
            yield from self._feed(event)
        yield from self._close()

    async def __aiter__(self) -> AsyncIterator[Shown]:
        if is_async(self._events):
            async for event in self._events:
                for shown in self._feed(event):
                    yield shown
        for shown in self._close() if is_async(self._events) else self:
            yield shown

    def finish(self) -> tuple[ProviderShape, Turn]:
        """Returns the shape and the turn of the whole stream."""
        if self._read is None:
            list(self)
        return self._read or self._stream.finish()

    def _feed(self, event: Any) -> list[Shown]:
        return [shown for piece in self._stream.feed(event) for shown in self._screen.feed(piece)]

    def _close(self) -> list[Shown]:
        if self._read is not None:
            return []
        shape, turn = self._read = self._stream.finish()
        history = History(self._history, shape)
        return self._screen.close(*read_turn(self._catalogue, turn, self._policy, history))


def is_async(events: Any) -> bool:
    """Whether a stream can only be read with `async for`."""
    return hasattr(events, "__aiter__") and not hasattr(events, "__iter__")


def make_text_filter(catalogue: Catalogue) -> Any:
    """Returns the reader's filter of one reply's text, for these tools."""

    def is_tool(name: str) -> bool:
        return name in BUNDLE_NAMES or catalogue.find(name) is not None

    reader = load_reader()
    if catalogue not in _openers:
        names = [*catalogue.tools, *map(catalogue.get_sent_name, catalogue.offered)]
        _openers[catalogue] = reader.Openers(names)
    return reader.TextFilter(_openers[catalogue], is_tool)
