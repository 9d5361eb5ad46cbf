"""Parameters that the program supplies, and that a model never sees or sets."""

import re
import sys
from enum import Enum
from typing import Annotated, Any, Literal, NoReturn, TypeVar, get_args, get_origin

from toolmend._wire import Json
from toolmend.errors import ToolDefinitionError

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

_LANGCHAIN_MARKS = frozenset({"InjectedToolArg", "_DirectlyInjectedToolArg"})
_MARK_IN_TEXT = re.compile(r"\b(Injected(ToolArg|ToolCallId|State|Store)?|CallId)\b")


def find_source(hint: Any, scope: Json, seen: tuple[Any, ...] = ()) -> Source | None:
    """Finds our mark or LangChain's anywhere in an annotation, as in `Injected[T] | None`.

    Aliases and new types are followed, and text is evaluated in `scope`. `seen` is the way here,
    since an alias may name itself.
    """
    if isinstance(hint, Source):
        return hint
    hint = getattr(hint, "__forward_arg__", hint)
    step = hint if isinstance(hint, str) else id(hint)
    if step in seen:
        return None
    kind = hint if isinstance(hint, type) else type(hint)
    marks = []
    parts = [getattr(hint, "__origin__", None), getattr(hint, "__supertype__", None)]
    if isinstance(hint, str):
        try:
            parts = [eval(hint, scope, {})]
        except Exception:  # It names a type that only checkers import: try each of its words.
            marks = _MARK_IN_TEXT.findall(hint)
            parts = re.findall(r"[\w.]+", hint)
    elif kind.__name__ == "TypeAliasType":
        scope = getattr(sys.modules.get(hint.__module__), "__dict__", scope)
        try:
            parts = [hint.__value__]
        except NameError as error:
            raise ToolDefinitionError(f"Can't tell whether {hint} is injected: {error}") from error
    elif get_origin(hint) is Annotated:  # Text here is a description, and in a Literal a value.
        parts += [each for each in hint.__metadata__ if not isinstance(each, str)]
    elif get_origin(hint) is not Literal:
        parts += get_args(hint)
    if marks or not _LANGCHAIN_MARKS.isdisjoint(base.__name__ for base in kind.__mro__):
        return Source.CALL_ID if "CallId" in f"{marks}{kind.__name__}" else Source.CONTEXT
    for part in parts:
        if part is not None and (source := find_source(part, scope, (*seen, step))):
            return source
    return None
