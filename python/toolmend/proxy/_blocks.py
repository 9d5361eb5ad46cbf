"""What the APIs share whose streams open and close numbered blocks."""

from abc import abstractmethod
from typing import Any

from toolmend._wire import Call, Json, Part, Text, Turn
from toolmend.proxy._writer import Words, Writer


class BlockWriter(Writer):
    """Blocks of text and calls are written anew and others passed on, so all are numbered afresh.

    A block of text opens only once it has text to show.
    """

    parts_key: str
    """The response's field for its blocks."""
    block_key: str
    """An event's field for a block."""
    index_key: str
    kind = ""
    """Is "text", "reasoning" or "call" while the last block is ours and open."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.blocks: list[Json] = []
        self._places: dict[Any, int] = {}
        """Our index of each block that is passed on, by its id and by the server's index."""

    @abstractmethod
    def make_block(self, kind: str, text: str) -> Json:
        """Returns a block of "text" or "reasoning"."""

    @abstractmethod
    def write_call(self, call: Call) -> Json:
        """Returns the block of a call."""

    @abstractmethod
    def send_start(self, block: Json) -> None:
        """Sends the events that open our block."""

    @abstractmethod
    def send_delta(self, text: str) -> None:
        """Sends more text or arguments of our block."""

    @abstractmethod
    def send_stop(self) -> None:
        """Sends the events that close our block."""

    def send_last(self, kind: str, **fields: Any) -> None:
        """Sends an event of the last block."""
        self.send({"type": kind, self.index_key: len(self.blocks) - 1, **fields})

    def open_block(self, kind: str, block: Json) -> None:
        """Starts a block of ours."""
        self.close_block()
        self.kind = kind
        self.blocks.append(block)
        self.send_start(block)

    def close_block(self) -> None:
        """Ends our block, if one is open."""
        if self.kind:
            self.send_stop()
        self.kind = ""

    def end_text(self) -> None:
        """Sends the rest of a text, which must not move behind the server's next block."""
        if not self.holds_call():
            self.show(self.take_held_text())
        self.close_block()

    def list_keys(self, event: Json) -> set[Any]:
        """Returns whatever tells which of the server's blocks an event is of."""
        block = event.get(self.block_key, {})
        keys = {event.get(self.index_key), event.get("item_id"), block.get("id")} - {None}
        return keys or ({identify_block(block)} if block else set())

    def pass_on(self, event: Json) -> None:
        block, keys = event.get(self.block_key, {}), self.list_keys(event)
        if block and keys.isdisjoint(self._places):
            self.end_text()
            self._places |= dict.fromkeys(keys, len(self.blocks))
            self.blocks.append(block)
        for key in keys & self._places.keys():
            place = self._places[key]
            self.blocks[place] = block or self.blocks[place]
            event = event | {self.index_key: place}
        self.send(event)

    def show(self, words: Words) -> None:
        for kind, text in words:
            if kind != self.kind:
                self.open_block(kind, self.make_block(kind, ""))
            self.send_delta(text)

    def send_calls(self, turn: Turn) -> list[Json]:
        for part in turn.parts:
            if type(part) is Call:
                self.open_block("call", self.write_call(part))
                self.send_delta(part.dump_arguments())
            else:
                self.send_if_missing(part)
        self.close_block()
        return self.held

    def send_if_missing(self, part: Part) -> None:
        """Sends a part other than a call, if the stream has not brought it to the client."""

    def write_whole(self, turn: Turn, response: Json) -> Json:
        return response | {self.parts_key: list(map(self._write_part, turn.parts))}

    def _write_part(self, part: Any) -> Any:
        if type(part) is Call:
            return self.write_call(part)
        kind = "text" if type(part) is Text else "reasoning"
        return part.original or self.make_block(kind, part.text)


def identify_block(block: Json) -> tuple[Any, Any]:
    """Returns what is equal for the forms of a block. Some servers change a call's item's id."""
    return block["type"], block.get("call_id") or block.get("id")
