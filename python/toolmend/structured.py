"""A typed value out of a model's reply, by the same parser and binding as a tool's arguments."""

from functools import lru_cache
from typing import Any, TypeVar, get_args, overload

from toolmend._bind import Ending, TypeContract, Unfit, clip, read_answer
from toolmend.errors import ParseError, StructuredOutputError

T = TypeVar("T")


@overload
def validate_structured_output(text: str, model: None, *, ending: Ending | None = None) -> str: ...
@overload
def validate_structured_output(text: str, model: type[T], *, ending: Ending | None = None) -> T: ...
@overload
def validate_structured_output(text: str, model: Any, *, ending: Ending | None = None) -> Any: ...
def validate_structured_output(text: str, model: Any, *, ending: Ending | None = None) -> Any:
    """Read the one value of a type that a model's reply holds.

    Args:
        text: The reply. It may have reasoning, prose, code fences and broken JSON.
        model: A Pydantic model, or any other type that `TypeAdapter` takes. With None, the text
            is returned as it is.
        ending: What the provider said of the reply: "complete" or "cut_off".

    Raises:
        StructuredOutputError: The reply holds no such value, or it is unclear which is the answer.
            The message is fit to send back to the model.
    """
    if model is None:
        return text
    try:
        # `A | B` and `B | A` are equal but may validate differently, so their spellings count.
        is_class = issubclass(type(model), type)
        contract = _cached_contract(model, "" if is_class else repr(model))
    except TypeError:  # It can't be hashed.
        contract = TypeContract(_name(model), model)
    try:
        return read_answer(text, contract, ending)
    except (ParseError, Unfit, RecursionError) as error:
        reason = "it is nested too deeply." if isinstance(error, RecursionError) else error
        cause = error.__cause__ if isinstance(error, Unfit) else error
        raise StructuredOutputError(f"The reply is no valid {_name(model)}: {reason}") from cause


@lru_cache(maxsize=256)
def _cached_contract(model: Any, spelling: str) -> TypeContract:
    return TypeContract(_name(model), model)


def _name(model: Any) -> str:
    return clip(repr(model), 100) if get_args(model) else getattr(model, "__name__", repr(model))
