"""A task's typed output, read by `validate_structured_output` wherever CrewAI would parse it."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, cast

from crewai.utilities import converter
from pydantic import BaseModel

from toolmend.errors import StructuredOutputError
from toolmend.structured import validate_structured_output

_read: ContextVar[list[Any]] = ContextVar("toolmend_answers")
"""What a stand-in model was given to read: each text, followed by its value if it has one."""


def fit_response(original: object, model: Any, text: str) -> Any:
    """The typed value in the text, or None."""
    try:
        return None if model is None else validate_structured_output(text, model)
    except StructuredOutputError:
        return None


def read_structured(original: object, response: str, response_format: Any) -> Any:
    return validate_structured_output(response, getattr(response_format, "_real", response_format))


def coerce_response(original: Callable[..., Any], own: Any, response: Any) -> Any:
    """What the converter's model answered. It is asked again after any exception."""
    return read_structured(None, response, own.model) if isinstance(response, str) else response


def convert_without_asking(
    original: Callable[..., Any], own: Any, *args: Any, **kwargs: Any
) -> Any:
    """`Agent.kickoff` turns to the converter for any text that isn't plain JSON."""
    value = fit_response(None, own.model, own.text) if type(own) is converter.Converter else None
    return original(own, *args, **kwargs) if value is None else value


def convert_to_model(
    original: Callable[..., Any],
    result: Any,
    output_pydantic: Any,
    output_json: Any,
    agent: Any = None,
    converter_cls: Any = None,
) -> Any:
    """Serves the async function too, whose coroutine it hands back."""
    model = output_pydantic or output_json
    if model is not None and converter_cls is None and isinstance(result, str):
        if (value := fit_response(None, model, result)) is not None:
            result = value
        elif agent is not None:
            converter_cls = converter.Converter  # Straight to the model, past CrewAI's guesses.
    return original(result, output_pydantic, output_json, agent, converter_cls)


def ask_model(original: Callable[..., Any], *args: Any, **request: Any) -> Any:
    """CrewAI's providers parse a typed answer inside the request, and raise at a trailing comma."""
    model = request.get("response_model")
    is_own_provider = type(request.get("llm")).__module__.startswith("crewai.")
    if not (is_own_provider and isinstance(model, type) and issubclass(model, BaseModel)):
        return original(*args, **request)
    read: list[Any] = []
    _read.set(read)
    stand_in = _stand_in(model)
    try:
        answer = original(*args, **{**request, "response_model": stand_in})
    except Exception:
        if not (read and isinstance(read[-1], str)):
            raise
        return read[-1]  # It doesn't fit. As text, it goes on to the converter.
    if not isinstance(answer, stand_in):
        return answer
    return read[-1] if read else model.model_construct(answer.model_fields_set, **dict(answer))


@lru_cache(maxsize=256)
def _stand_in(model: type[BaseModel]) -> type[BaseModel]:
    """A subclass with the same schema, whose JSON is read by toolmend."""

    def model_validate_json(cls: type[BaseModel], /, text: Any, **_: object) -> BaseModel:
        read = _read.get([])
        read.append(text if isinstance(text, str) else bytes(text).decode())
        read.append(value := validate_structured_output(read[-1], model))
        return cls.model_construct(value.model_fields_set, **dict(value))

    members = {"__doc__": model.__doc__, "__module__": model.__module__}
    stand_in = cast(Any, type(model))(model.__name__, (model,), members)
    stand_in.model_validate_json, stand_in._real = classmethod(model_validate_json), model
    return stand_in  # type: ignore[no-any-return]
