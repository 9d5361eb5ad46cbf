"""Parameters that the program supplies, and that a model never sees or sets."""

import re
from typing import Annotated, Any, NoReturn, TypeVar, get_args

T = TypeVar("T")

_IN_TEXT = re.compile(r"\bInjected(?:ToolArg|ToolCallId|State|Store)?\b")
_LANGCHAIN_MARKERS = frozenset({"InjectedToolArg", "_DirectlyInjectedToolArg"})


class _InjectedMarker:
    def __get_pydantic_core_schema__(self, *_: object) -> NoReturn:
        """In a Pydantic model the mark would be ignored, and the value be the model's to set."""
        raise TypeError("Injected marks a parameter of the tool's function, not a model's field")


Injected = Annotated[T, _InjectedMarker()]
"""`user: Injected[User]` takes its value from `context={"user": ...}`."""


def is_injected(hint: Any) -> bool:
    """Whether our mark or LangChain's is anywhere in an annotation, as in `Injected[T] | None`."""
    kind = hint if isinstance(hint, type) else type(hint)
    names = {base.__name__ for base in getattr(kind, "__mro__", ())}
    if isinstance(hint, _InjectedMarker) or names & _LANGCHAIN_MARKERS:
        return True
    origin = getattr(hint, "__origin__", None)
    return any(map(is_injected, filter(None, (origin, *get_args(hint)))))


def reads_as_injected(annotation: object) -> bool:
    """For an annotation that can't be resolved, such as one of a type that only checkers import."""
    return _IN_TEXT.search(str(annotation)) is not None
