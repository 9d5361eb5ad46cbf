"""The errors toolmend raises. Messages about a call are written for the model that made it."""

from collections.abc import Sequence
from typing import Any, Literal

ParseErrorKind = Literal["truncated", "ambiguous", "no_object", "limit"]


class ToolmendError(Exception):
    """Base of every error that toolmend raises."""

    @property
    def message(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # Skips __init__, whose parameters differ from `args` in most subclasses.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class ParseError(ToolmendError, ValueError):
    """Text that can't be read safely. `offset` counts characters from the start of the text."""

    def __init__(self, message: str, kind: ParseErrorKind, offset: int) -> None:
        super().__init__(message)
        self.kind = kind
        self.offset = offset


class UnknownToolError(ToolmendError, LookupError):
    """A name that means no registered tool, or more than one."""

    def __init__(self, message: str, asked: str, suggestions: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.asked = asked
        self.suggestions = list(suggestions)


class ArgumentsError(ToolmendError, ValueError):
    """Arguments that were read but don't fit the tool."""


class ToolDefinitionError(ToolmendError, ValueError):
    """A tool or catalogue that its author must fix."""


class ToolUsageError(ToolmendError):
    """What `ToolUsage.parse_tool_calling` returns in place of a call that it refuses."""


class StructuredOutputError(ToolmendError, ValueError):
    """A reply that holds no value of the requested type, or more than one."""


class ResponseError(ToolmendError, ValueError):
    """Something that is no provider's response, or one that reports the provider's own failure."""


class VetoError(ToolmendError):
    """The `error` of a call that was declined, vetoed, or needed an approval that it can't get."""


class StuckError(ToolmendError):
    """The model keeps making the same calls, and getting the same results.

    It is the `error` of a call that is refused for that, and is raised if the model goes on. Then
    `messages` is the whole conversation so far, ready to be sent.
    """

    def __init__(self, message: str, is_final: bool = False) -> None:
        super().__init__(message)
        self.is_final = is_final
        self.messages: list[Any] = []


class ToolInterruptedError(ToolmendError):
    """The `error` of a call that was cancelled. Its message says whether the tool may have run."""


class ToolTimeoutError(ToolInterruptedError, TimeoutError):
    """The `error` of a call that outlasted its `timeout`. The tool may have run, or still run."""


class MissingContextError(ToolmendError, LookupError):
    """A tool has an `Injected` parameter that `context` lacks. It is raised, never returned."""
