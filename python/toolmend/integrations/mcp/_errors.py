"""What goes wrong with a server: the public error, and the two ways in which a request fails."""

from typing import Any

from pydantic import ValidationError

from toolmend.errors import ToolmendError


class MCPServerError(ToolmendError):
    """An MCP server that is misconfigured, can't be reached, or reports a failure.

    If the server answered, `result` holds its tool result or `protocol_error` its JSON-RPC error,
    as they were sent but for secrets. Otherwise both are None.
    """

    result: dict[str, Any] | None = None
    protocol_error: dict[str, Any] | None = None


class ProtocolError(Exception):
    """The server answered a request with a JSON-RPC error."""

    def __init__(self, error: Any) -> None:
        self.error: dict[str, Any] = error if isinstance(error, dict) else {"message": error}
        super().__init__(self.error.get("message") or "it gave no reason")


class NoAnswerError(Exception):
    """A request ended without an answer that can be used."""

    def __init__(self, cause: str, *, may_have_run: bool = True) -> None:
        super().__init__(cause)
        self.may_have_run = may_have_run


UNREADABLE = "it sent a message that is not valid JSON-RPC"


def innermost(error: BaseException) -> BaseException:
    """The cause, from within the groups that tasks wrap it in."""
    while members := getattr(error, "exceptions", None):
        error = members[0]
    return error


def describe(error: BaseException) -> str:
    """The cause in words. A validation error would quote a piece of the payload."""
    error = innermost(error)
    if isinstance(error, ValidationError):
        return UNREADABLE
    return str(error).rstrip(".") or type(error).__name__
