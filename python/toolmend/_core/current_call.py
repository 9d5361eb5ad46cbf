"""The id of the running call, for a framework's tool that takes it as an argument."""

from contextvars import ContextVar

from toolmend._providers import new_id

running_id: ContextVar[str | None] = ContextVar("toolmend_call_id", default=None)


def current_call_id() -> str:
    return running_id.get() or new_id()
