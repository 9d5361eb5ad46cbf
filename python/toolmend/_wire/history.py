"""The earlier turns of a conversation: what was called, answered, asked or left open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from toolmend._lazy import cached_property
from toolmend._wire.shape import Shape
from toolmend._wire.text import RESULT_HEADING
from toolmend._wire.turn import Call, Message, Part, Result, join_texts

NOTE_HEADING = "No tool was run. "
"""Starts each note that toolmend writes in the user's place."""

_EXAMPLE_STEPS = 50


@dataclass(slots=True)
class Step:
    """One reply of the model, with all that followed before its next."""

    parts: list[Part] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What toolmend wrote as the user: results as text, and requests to try again."""
    has_user: bool = False
    """Whether the user spoke after it."""
    start: int = 0
    """The place of its first message."""

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if type(part) is Call]

    def list_open_calls(self) -> list[Call]:
        """Returns the calls that have no result. Results without ids answer calls in order."""
        answered = {result.id for result in self.results}
        unnamed = sum(not result.id for result in self.results)
        return [call for call in self.calls if not call.id or call.id not in answered][unnamed:]

    def _add_answer(self, message: Message) -> None:
        self.results[:0] = [part for part in message.parts if type(part) is Result]
        if message.role != "user":
            return
        text = join_texts(message.parts)
        if text.startswith(RESULT_HEADING) or NOTE_HEADING in text:
            self.notes.insert(0, text)
        elif text.strip() or not self.results:
            self.has_user = True


class History:
    """Earlier messages in one shape. They are read once, from the end, and only as far as needed.

    It is also the reader's `Earlier`.
    """

    def __init__(self, messages: Sequence[Any], shape: Shape) -> None:
        self._given, self.shape = messages, shape
        self._steps: list[Step] = []
        self._unread = len(messages)

    def __bool__(self) -> bool:
        return bool(self._given)

    @cached_property
    def messages(self) -> list[Any]:
        """The messages, with dicts in place of an SDK's objects."""
        return self.shape.load_messages(self._given)

    def read_steps(self) -> Iterator[Step]:
        """Yields the steps, newest first. The oldest has no reply if the user began."""
        place = 0
        while place < len(self._steps) or self._read_step():
            yield self._steps[place]
            place += 1

    def read_results(self) -> Iterator[str]:
        """Yields the text of each tool's result, newest first."""
        return self._read_texts("tool")

    def read_user_texts(self) -> Iterator[str]:
        """Yields what the user wrote, newest first."""
        return self._read_texts("user")

    def read_examples(self) -> Iterator[str]:
        """Yields the system messages, then the model's recent replies whose calls got results."""
        yield from self._read_texts("system", "developer")
        for step in islice(self.read_steps(), _EXAMPLE_STEPS):
            if step.results or any(note.startswith(RESULT_HEADING) for note in step.notes):
                yield join_texts(step.parts)

    def _read_step(self) -> bool:
        """Reads one more step. Some shapes spread a reply over several messages."""
        if not self._unread:
            return False
        step, read, is_in_reply = Step(), self.shape.read_message, False
        while self._unread:
            message = read(self.messages[self._unread - 1])
            if message.role == "assistant":
                step.parts[:0] = message.parts  # type: ignore[assignment]
                is_in_reply = True
            elif is_in_reply:
                break
            else:
                step._add_answer(message)
            self._unread -= 1
        step.start = self._unread
        self._steps.append(step)
        return True

    def _read_texts(self, *roles: str) -> Iterator[str]:
        """Yields the texts of some roles, newest first. Any result is a text of the role "tool"."""
        for message in reversed(self.messages):
            # Most are a role and a text in every shape, and thousands may be read here.
            role = message.get("role") if type(message) is dict else None
            if role == "assistant":
                continue
            if not (role and type(text := message.get("content")) is str):
                role, parts = self.shape.read_message(message)
                if "tool" in roles:
                    yield from (part.text for part in parts if type(part) is Result)
                text = join_texts(parts)
            if role == "user" and text.startswith(RESULT_HEADING):
                role = "tool"
            if role in roles and text:
                yield text
