"""What came of one call."""

from dataclasses import dataclass, field
from typing import Any

from toolmend._bind import Repairs, clip, listing
from toolmend._providers import new_id
from toolmend._redaction import redact
from toolmend._run.rendering import Image, render
from toolmend.errors import ToolmendError

MAX_OUTPUT = 200_000

_MAX_ERROR_TEXT = 2000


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
        max_output: The most characters of `text`.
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
    _shown: tuple[str, list[Image]] | None = field(default=None, compare=False)

    @property
    def id(self) -> str:
        """The provider's id of the call, or a made one."""
        self._id = self._id or new_id()
        return self._id

    @id.setter
    def id(self, call_id: str) -> None:
        self._id = call_id

    @property
    def ok(self) -> bool:
        """Whether the tool ran and returned."""
        return self.error is None

    @property
    def text(self) -> str:
        """The output, or what went wrong, as text for the model. Errors hold no credentials."""
        return self.show()[0]

    @property
    def images(self) -> list[Image]:
        """The pictures in the output, which `text` only names."""
        return self.show()[1]

    def show(self) -> tuple[str, list[Image]]:
        """`text` and `images`. They are worked out once, so that they can't change later."""
        if self._shown is None:
            try:
                text, images = (
                    (self._failure(), []) if self.error is not None else render(self.output)[:2]
                )
            except Exception as error:
                what = "returned an output" if self.ok else f"raised a {type(self.error).__name__}"
                cause = type(error).__name__
                text = f"`{self.tool_name}` ran and {what} that can't be shown ({cause})."
                images = []
            self._shown = self._within_limit(text), images
        return self._shown

    def __repr__(self) -> str:
        outcome = f"output={self.output!r}" if self.ok else f"error={self.text!r}"
        return f"ToolResult({self.tool_name!r}, arguments={self.arguments!r}, {outcome})"

    def _failure(self) -> str:
        text = str(self.error)
        if not isinstance(self.error, ToolmendError):
            text = f"`{self.tool_name}` failed with {type(self.error).__name__}: {text}"
        if self.arguments is not None:  # A refusal quotes only what the model wrote.
            text = redact(clip(text, 10 * _MAX_ERROR_TEXT))
        return clip(text, _MAX_ERROR_TEXT)

    def _within_limit(self, text: str) -> str:
        notes = "".join(f"\n({note})" for note in self.notes)
        if self.dropped:
            notes += f"\n(Undeclared arguments were ignored: {listing(self.dropped, 200)}.)"
        if self.ok and self.max_output is not None and len(text) > self.max_output:
            notes = f"\n(The output was cut here. It has {len(text):,} characters.){notes}"
            text = text[: max(self.max_output - len(notes), 0)]
        return text + notes if notes else text
