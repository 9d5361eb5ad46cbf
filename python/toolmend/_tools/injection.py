"""Parameters that the program supplies, and that a model never sees or sets."""

import re
import sys
from enum import Enum
from typing import Annotated, Any, Literal, NoReturn, TypeVar, get_args, get_origin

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

_SOURCES_OF_LANGCHAIN = {
    "InjectedToolCallId": Source.CALL_ID,
    "InjectedToolArg": Source.CONTEXT,
    "_DirectlyInjectedToolArg": Source.CONTEXT,
}
_SOURCES_IN_TEXT = {
    **_SOURCES_OF_LANGCHAIN,
    **dict.fromkeys(("Injected", "InjectedState", "InjectedStore"), Source.CONTEXT),
    "CallId": Source.CALL_ID,
}


def find_source(hint: Any, scope: dict[str, Any], seen: tuple[Any, ...] = ()) -> Source | None:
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
    names = [base.__name__ for base in getattr(kind, "__mro__", ())]
    parts = [getattr(hint, "__origin__", None), getattr(hint, "__supertype__", None)]
    if isinstance(hint, str):
        try:
            parts = [eval(hint, scope, {})]
        except Exception:  # It names a type that only checkers import: try each of its words.
            if source := _SOURCES_IN_TEXT.get(hint.rpartition(".")[2]):
                return source
            parts = re.findall(r"[\w.]+", hint)
    elif kind.__name__ == "TypeAliasType":
        scope = getattr(sys.modules.get(hint.__module__), "__dict__", scope)
        parts = [hint.__value__]
    elif get_origin(hint) is Annotated:  # Text here is a description, and in a Literal a value.
        parts += [each for each in hint.__metadata__ if not isinstance(each, str)]
    elif get_origin(hint) is not Literal:
        parts += get_args(hint)
    found = [_SOURCES_OF_LANGCHAIN.get(name) for name in names]
    found += [find_source(part, scope, (*seen, step)) for part in parts if part is not None]
    return next(filter(None, found), None)
