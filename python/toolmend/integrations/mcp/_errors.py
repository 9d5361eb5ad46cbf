"""What goes wrong with a server: the public error, and the two ways in which a request fails."""

from typing import Any

from toolmend.errors import ToolmendError


class MCPServerError(ToolmendError):
    """An MCP server that is misconfigured, can't be reached, or reports a failure.

    If the server answered, `result` holds its tool result or `protocol_error` its JSON-RPC error,
    as they were sent but for secrets. Otherwise both are None.
    """

    result: dict[str, Any] | None = None
    protocol_error: dict[str, Any] | None = None


class RequestError(Exception):
    """A request gave no result. The message may hold secrets, so it never reaches a user as is."""


class ProtocolError(RequestError):
    """The server answered a request with a JSON-RPC error."""

    def __init__(self, error: Any) -> None:
        self.error: dict[str, Any] = error if isinstance(error, dict) else {"message": error}
        super().__init__(self.error.get("message") or "it gave no reason")


class NoAnswerError(RequestError):
    """A request ended without an answer that can be used. The server may have acted on it."""


class NotRunError(NoAnswerError):
    """A request never reached the server, or was turned away before the server acted."""


def describe_error(error: BaseException) -> str:
    """Words a cause so that it fits into a sentence."""
    return str(error).rstrip(".") or type(error).__name__
