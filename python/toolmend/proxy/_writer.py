"""Writes one reply for a client: its text at once, and its calls when they have been judged."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import islice
from typing import Any

from toolmend._mend import make_text_filter
from toolmend._tools import Catalogue
from toolmend._wire import Call, Json, Part, ProviderShape, Reasoning, Stream, Text, Turn

Words = Sequence[tuple[str, str]]
"""What the text filter gives: pieces of "text" or "reasoning"."""


@dataclass
class Verdict:
    """What a client gets in the place of the first reply's calls."""

    calls: list[Call]
    is_mended: bool = False
    answer: str = ""
    """The answer that the model gave when it was asked again."""
    requests: Sequence[Part] = ()
    """What else it then asked of the client, such as a custom tool's call."""
    tokens: int = 0
    """The output of the retries."""
    hides_markup: bool = False
    """Whether the text has calls that were dealt with."""

    def changes(self, first: Turn) -> bool:
        """Whether the client gets another reply than the server wrote."""
        return self.hides_markup or self.calls != first.calls

    def amend(self, first: Turn, *words: Part) -> Turn:
        """Returns the first reply with more words, and with these calls in the place of its own."""
        parts: list[Part] = []
        calls = iter(self.calls)
        for part in first.parts:
            if type(part) is Call:  # Among other calls, such as custom ones, each keeps its place.
                parts += [*words, *islice(calls, 1)]
                words = ()
            else:
                parts.append(part)
        return first.replace_parts([*parts, *words, *calls, *self.requests])


class Writer(ABC):
    """A subclass knows the events of one API. What it sends is added to `frames`."""

    shape: ProviderShape
    path: str
    history_key = "messages"
    system_key = "content"
    """The request's field for the system prompt, or "content" where a message holds it."""
    separator = b"\n\n"
    head: Any = None
    """What the API repeats in its events. None until the reply has begun."""
    frame = b""
    """The bytes of the event that is being relayed."""
    ending: Json
    """The response or last event as the client got it."""
    _trailer = b""
    _has_text = False

    def __init__(self, catalogue: Catalogue, frames: list[bytes]) -> None:
        self.frames, self.stream = frames, Stream(self.shape)
        self.held: list[Json] = []
        """The server's events that wait for the verdict: those of calls, and the last ones."""
        self._catalogue, self._filter = catalogue, make_text_filter(catalogue)
        self._said: list[str] = []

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
    def write_whole(self, turn: Turn, response: Json) -> Json:
        """Returns the response with the turn's parts in it."""

    def amend_ending(self, data: Json, verdict: Verdict) -> None:
        """Makes a response or a last event agree with the verdict.

        Only the output's count grows, since clients take the prompt's for the context's size.
        """
        self.ending = data.get("response", data)
        usage = self.ending.get("usage") or data
        for key in (self.shape.token_keys[1], "total_tokens"):
            if isinstance(usage.get(key), int):
                usage[key] += verdict.tokens

    def send(self, event: Json) -> None:
        """Sends an event."""
        self.frames.append(self.write_frame(event))

    def write_frame(self, event: Json) -> bytes:
        """Returns a server-sent event, under the name of its type if it has one."""
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    def pass_on(self, event: Json) -> None:
        """Sends an event of the server."""
        self.send(event)

    def read_data(self, frame: bytes) -> bytes:
        """Returns the payload of a server-sent event."""
        return b"".join([line[5:] for line in frame.split(b"\n") if line[:5] == b"data:"]).strip()

    def feed(self, frame: bytes) -> None:
        """Takes the server's next frame."""
        self.frame, data = frame, self.read_data(frame)
        if data == b"[DONE]":
            self._trailer = frame
        elif data:
            event = json.loads(data.decode())
            pieces = self.stream.feed(event)
            self.relay(event, "".join([piece.text for piece in pieces if piece.kind == "text"]))
        else:
            self.frames.append(frame)

    def sift(self, text: str) -> Words:
        """Takes more of the reply's text, and returns what can't be the start of a call."""
        words: Words = self._filter.feed(text)
        self._said += [text for kind, text in words if kind == "text"]
        self._has_text |= bool(text)
        return words

    def take_held_text(self, has_calls: bool = False) -> Words:
        """Returns the text that is held: as it was written, or only the words among its calls."""
        full, self._filter = self._filter, make_text_filter(self._catalogue)
        return list(full.close(has_calls))

    def holds_call(self) -> bool:
        """Whether the text that is held has a call's markup, and so must await the verdict."""
        written = _join_words(copy(self._filter).close(False))
        return bool(written) and written != _join_words(copy(self._filter).close(True))

    def give_up(self) -> None:
        """Sends all that is held as it came, so that a broken stream ends as broken as it was."""
        self.show(self.take_held_text())
        for event in self.held:
            self.pass_on(event)
        self.frames.append(self._trailer)

    def end_stream(self, turn: Turn, verdict: Verdict) -> None:
        """Sends the rest of the text, the calls, and the last events."""
        self.show(self._conclude_text(turn, verdict))
        for event in self.send_calls(verdict.amend(turn)):
            self.amend_ending(event, verdict)
            self.send(event)
        self.frames.append(self._trailer)

    def end_whole(self, turn: Turn, verdict: Verdict) -> Json:
        """Returns the response for a client that asked for no stream."""
        texts = {"reasoning": "", "text": ""}
        for kind, text in self._conclude_text(turn, verdict):
            texts[kind] += text
        parts: list[Part] = []
        if verdict.is_mended and texts["text"] != turn.text:
            turn = turn.replace_text("")
            new = Reasoning(texts["reasoning"]), Text(texts["text"].strip())
            parts += [part for part in new if part.text]
        response = self.write_whole(verdict.amend(turn, *parts), turn.response or {})
        self.amend_ending(response, verdict)
        return response

    def _conclude_text(self, turn: Turn, verdict: Verdict) -> Words:
        """Returns the rest of the text, without the markup of calls that were dealt with."""
        words = [] if self._has_text else [*self.sift(turn.text)]
        said, answer = "".join(self._said).lstrip(), verdict.answer.lstrip()
        if answer and answer.startswith(said):
            return [*words, ("text", answer.removeprefix(said))]
        words += self.take_held_text(verdict.hides_markup)
        return [*words, ("text", f"\n\n{answer}")] if answer else words


def _join_words(words: Words) -> str:
    return "".join([text for _, text in words]).strip()
