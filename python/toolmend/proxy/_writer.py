"""Writes one reply for a client: its text at once, and its calls when they have been judged."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from toolmend._mend import make_text_filter
from toolmend._tools import Catalogue
from toolmend._wire import (
    Call,
    Json,
    Part,
    ProviderShape,
    Reasoning,
    Stream,
    Text,
    Turn,
    join_texts,
)
from toolmend.parsing.replies import find_marked_calls

Words = Sequence[tuple[str, str]]
"""What the text filter gives: pieces of "text" or "reasoning"."""


class Verdict(NamedTuple):
    """What a client gets in the place of the first reply's calls."""

    calls: list[Call]
    is_mended: bool = False
    answer: str = ""
    """The answer that the model gave when it was asked again."""


class Writer(ABC):
    """A subclass knows the events of one API. What it sends gathers in `frames`.

    Attributes:
        held: The server's events that wait for the verdict: those of calls, and the last ones.
        head: What the API repeats in its events. It is empty until the reply has begun.
    """

    shape: ClassVar[ProviderShape]
    path: ClassVar[str]
    history_key = "messages"
    system_key = "content"
    """The request's field for the system prompt, or "content" where a message holds it."""
    separator = b"\n\n"

    def __init__(self, catalogue: Catalogue) -> None:
        self.frames: list[bytes] = []
        self.held: list[Json] = []
        self.head: Json = {}
        self.stream = Stream(self.shape)
        self._catalogue, self._filter = catalogue, make_text_filter(catalogue)
        self._said: list[str] = []
        self._trailer: list[bytes] = []

    @abstractmethod
    def relay(self, event: Json, text: str) -> None:
        """Sends or holds an event of the server, which adds `text` to the reply."""

    @abstractmethod
    def show(self, words: Words) -> None:
        """Sends text or reasoning."""

    @abstractmethod
    def ping(self) -> None:
        """Sends an event that adds nothing, since clients time out despite comments."""

    @abstractmethod
    def send_calls(self, turn: Turn) -> list[Json]:
        """Sends the turn's calls, and returns the events that are to end the stream."""

    @abstractmethod
    def write_whole(self, turn: Turn) -> Json:
        """Returns the turn's response with the turn's parts in it."""

    @abstractmethod
    def amend_ending(self, data: Json, verdict: Verdict, tokens: int) -> None:
        """Makes a response or last event agree with the verdict, and counts the retries' tokens."""

    def send(self, event: Json) -> None:
        """Sends an event under the name of its type."""
        self.frames.append(f"event: {event['type']}\ndata: {json.dumps(event)}".encode())

    def read_data(self, frame: bytes) -> bytes:
        """Returns the payload of a server-sent event."""
        lines = frame.split(b"\n")
        return b"".join([line[5:] for line in lines if line.startswith(b"data:")]).strip()

    def feed(self, frame: bytes) -> None:
        """Takes the server's next frame."""
        data = self.read_data(frame)
        if data == b"[DONE]":
            self._trailer.append(frame)
        elif data:
            event = json.loads(data.decode())
            pieces = self.stream.feed(event)
            self.relay(event, "".join([piece.text for piece in pieces if piece.kind == "text"]))
        elif frame:
            self.frames.append(frame)

    def sift(self, text: str) -> Words:
        """Takes more of the reply's text, and returns what can't be the start of a call."""
        words: Words = self._filter.feed(text)
        self._said += [text for kind, text in words if kind == "text"]
        return words

    def release_text(self) -> None:
        """Sends the text that is held, as it was written."""
        self.show(self._filter.close(False))
        self._filter = make_text_filter(self._catalogue)

    def give_up(self) -> None:
        """Sends all that is held as it came, so that a broken stream ends as broken as it was."""
        self.release_text()
        for event in self.held:
            self.send(event)
        self.frames += self._trailer

    def end_stream(self, turn: Turn, verdict: Verdict, tokens: int) -> None:
        """Sends the rest of the text, the calls, and the last events."""
        self.show(self._conclude_text(turn, verdict))
        for event in self.send_calls(_replace_calls(turn, verdict.calls)):
            self.amend_ending(event, verdict, tokens)
            self.send(event)
        self.frames += self._trailer

    def end_whole(self, turn: Turn, verdict: Verdict, tokens: int) -> Json:
        """Returns the response for a client that asked for no stream."""
        if verdict.is_mended:
            words = [*self.sift(turn.text), *self._conclude_text(turn, verdict)]
            parts = [Text(text) if kind == "text" else Reasoning(text) for kind, text in words]
            if (text := join_texts(parts)) != turn.text:
                thought = join_texts(parts, Reasoning)
                parts = [part for part in (Reasoning(thought), Text(text.strip())) if part.text]
                turn = replace(turn, parts=[*turn.replace_text("").parts, *parts])
        response = self.write_whole(_replace_calls(turn, verdict.calls))
        self.amend_ending(response, verdict, tokens)
        return response

    def add_tokens(self, usage: Any, tokens: int) -> None:
        """Adds to the output's count only: clients take the prompt's for the context's size."""
        for key in (self.shape.token_keys[1], "total_tokens"):
            if isinstance(usage, dict) and isinstance(usage.get(key), int):
                usage[key] += tokens

    def _conclude_text(self, turn: Turn, verdict: Verdict) -> Words:
        """Returns the rest of the text, without the markup of calls that were dealt with."""
        said, answer = "".join(self._said).lstrip(), verdict.answer.lstrip()
        if answer and answer.startswith(said):
            return [("text", answer.removeprefix(said))]
        has_markup = verdict.is_mended and (
            not turn.calls or find_marked_calls(turn.text, self._is_tool) != []
        )
        words: Words = self._filter.close(has_markup)
        return [*words, ("text", f"\n\n{answer}")] if answer else words

    def _is_tool(self, name: str) -> bool:
        return self._catalogue.find(name) is not None


def _replace_calls(turn: Turn, calls: list[Call]) -> Turn:
    others: list[Part] = [part for part in turn.parts if type(part) is not Call]
    return turn.replace_parts([*others, *calls])
