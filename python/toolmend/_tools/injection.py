"""Parameters that the program supplies, and that a model never sees or sets."""

import re
from enum import Enum
from typing import Annotated, Any, NoReturn, TypeVar, get_args

T = TypeVar("T")


class Source(Enum):
    """Where a hidden parameter's value comes from."""

    CONTEXT = "Injected"
    CALL_ID = "CallId"

    def __get_pydantic_core_schema__(self, *_: object) -> NoReturn:
        """Refuses to be a model's field, where the value would be the language model's to set."""
        raise TypeError(
            f"{self.value} marks a parameter of the tool's function, not a model's field"
        )


Injected = Annotated[T, Source.CONTEXT]
"""`user: Injected[User]` takes its value from `context={"user": ...}`."""

CallId = Annotated[str, Source.CALL_ID]
"""`key: CallId` gets the call's id, so that a tool which is resumed twice can act once."""


def find_source(hint: Any) -> Source | None:
    """Finds our mark or LangChain's anywhere in an annotation, as in `Injected[T] | None`."""
    if isinstance(hint, Source):
        return hint
    kind = hint if isinstance(hint, type) else type(hint)
    names = {base.__name__ for base in getattr(kind, "__mro__", ())}
    if "InjectedToolCallId" in names:
        return Source.CALL_ID
    if names & {"InjectedToolArg", "_DirectlyInjectedToolArg"}:
        return Source.CONTEXT
    parts = filter(None, (getattr(hint, "__origin__", None), *get_args(hint)))
    return next(filter(None, map(find_source, parts)), None)


def guess_source(annotation: object) -> Source | None:
    """Reads an annotation that can't be resolved, such as a type that only checkers import."""
    if re.search(r"\b(InjectedTool)?CallId\b", str(annotation)):
        return Source.CALL_ID
    if re.search(r"\bInjected(ToolArg|State|Store)?\b", str(annotation)):
        return Source.CONTEXT
    return None
