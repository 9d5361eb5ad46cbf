"""What came of one call, and of one reply."""

import re
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from toolmend._bind import Repairs, clip, listing
from toolmend._mend import MAX_ERROR_TEXT, PlannedCall
from toolmend._redaction import MASK, redact
from toolmend._run.rendering import Image, Rendered, render
from toolmend._wire import make_id
from toolmend.errors import ToolmendError

MAX_OUTPUT = 200_000

_SHORT = 2**64  # `str` refuses an integer of thousands of digits.


@dataclass(slots=True, repr=False)
class ToolResult:
    """What came of one call: the tool's output, its exception, or a refusal.

    Attributes:
        tool_name: The tool's registered name, or the name as written if it means no tool.
        arguments: What the tool ran with, as JSON values. None if nothing ran.
        output: What the tool returned, whole.
        error: The tool's own exception, or the reason why the call was refused.
        repairs: What was mended. Each has a `name`.
        dropped: The undeclared arguments that were left out.
        max_output: The most characters of the output in `text`.
        notes: Further sentences for the model, which follow the output in `text`.
    """

    tool_name: str
    arguments: dict[str, Any] | None = None
    output: Any = None
    error: Exception | None = None
    repairs: Repairs = ()
    dropped: tuple[str, ...] = ()
    max_output: int | None = MAX_OUTPUT
    notes: tuple[str, ...] = ()
    _id: str | None = field(default=None, compare=False)
    _rendered: Rendered | None = field(default=None, compare=False)

    @property
    def id(self) -> str:
        """The call's id, as its `PlannedCall` has it."""
        self._id = self._id or make_id()
        return self._id

    @property
    def ok(self) -> bool:
        """Whether the tool ran and returned."""
        return self.error is None

    @property
    def text(self) -> str:
        """The output, or what went wrong, as text for the model. Errors hold no credentials."""
        text = self.output
        if type(text) is int and -_SHORT < text < _SHORT:
            text = str(text)
        elif type(text) is not str or self.error is not None:
            text = self.render_once().text
        if self.max_output is not None and len(text) > self.max_output and self.error is None:
            text = _cut_middle(text, self.max_output)
        if self.dropped:
            text += f"\n(Undeclared arguments were ignored: {listing(self.dropped, 200)}.)"
        for note in self.notes:
            text += f"\n({note})"
        return text

    @property
    def images(self) -> list[Image]:
        """The pictures in the output, which `text` only names."""
        return [] if type(self.output) in (str, int) else self.render_once().images

    def render_output(self, deadline: float | None) -> None:
        """Works out the text now, so that it can't change. Raises what reading the output does."""
        self._rendered = render(self.output, deadline)
        self.output = self._rendered.output

    def describe_error(self, private: Iterable[Any] = ()) -> None:
        """Works out the error's text, without credentials or any of the `private` values."""
        kind = type(self.error).__name__
        try:
            text = clip(str(self.error), 10 * MAX_ERROR_TEXT)
        except Exception:
            text = "its message can't be shown"
        if self.arguments is not None:  # A refusal quotes only what the model wrote.
            text = _redact_private(text, private)
        if not isinstance(self.error, ToolmendError):
            text = f"`{self.tool_name}` failed with {kind}: {text}"
        self._rendered = Rendered(clip(text, MAX_ERROR_TEXT), [], None)

    def __repr__(self) -> str:
        outcome = f"output={self.output!r}" if self.ok else f"error={self.text!r}"
        return f"ToolResult({self.tool_name!r}, arguments={self.arguments!r}, {outcome})"

    def render_once(self) -> Rendered:
        """Returns the text and images, which are worked out when first asked for."""
        if self._rendered is None and self.error is not None:
            self.describe_error()
        self._rendered = self._rendered or render(self.output)
        return self._rendered


@dataclass(slots=True)
class Outcome:
    """What came of one response.

    Attributes:
        results: A `ToolResult` for each call that ran or was refused, in the reply's order.
        pending: The calls that wait for approval. While there are any, none of the reply runs.
        answer: The reply's text, without reasoning, if the model answered, and else None.
        messages: The mended turn and its results in the provider's shape, ready to append.
        finish_reason: Why the reply ended, in the provider's words.
        unanswered: The reply's requests that are the program's to answer, such as custom calls.
    """

    results: list[ToolResult]
    pending: list[PlannedCall]
    answer: str | None
    messages: list[Any] = field(repr=False)
    finish_reason: str | None = None
    unanswered: list[Any] = field(default_factory=list, repr=False)


def _cut_middle(text: str, limit: int) -> str:
    """Keeps the start and the end, where a test run's summary or an error stands."""
    notice = f"\n(The output was cut here. It has {len(text):,} characters.)\n"
    room = max(limit - len(notice), 0)
    return text[: room - room // 2] + notice + text[len(text) - room // 2 :]


def _redact_private(text: str, values: Iterable[Any]) -> str:
    """Takes out credentials and these values. One without spaces also goes encoded or in part."""
    forms = {form for value in values for form in _list_forms(value, 2) if form.strip()}
    for form in sorted(filter(text.__contains__, forms), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", MASK, text)
    return redact(text, [form for form in forms if " " not in form])


def _list_forms(value: Any, depth: int) -> Iterator[str]:
    """Yields the ways in which an exception may quote a value, or what it holds."""
    if value is None or isinstance(value, bool):
        return
    if isinstance(value, str):
        yield from (value, repr(value)[1:-1])
        return
    parts = getattr(value, "__dict__", value)
    parts = parts.values() if isinstance(parts, Mapping) else parts
    try:
        yield from (str(value), repr(value))
        for part in islice(parts, 100) if depth and isinstance(parts, _HOLDERS) else ():
            yield from _list_forms(part, depth - 1)
    except Exception:  # Then no exception has quoted it either.
        return


_HOLDERS = (ValuesView, list, tuple, set, frozenset)
