"""A task's typed output, read by `validate_structured_output` wherever CrewAI would parse it."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from crewai.utilities.converter import Converter
from pydantic import BaseModel

from toolmend.errors import StructuredOutputError
from toolmend.structured import validate_structured_output

_unfit: ContextVar[list[str]] = ContextVar("toolmend_unfit_answers")
"""The text that a stand-in model is reading, until it has been found to fit."""


def fit_response(original: object, model: Any, text: str) -> Any:
    """Returns the typed value in a text, or None."""
    try:
        return None if model is None else validate_structured_output(text, model)
    except StructuredOutputError:
        return None


def read_structured(original: object, response: str, response_format: Any) -> Any:
    """Returns the typed value in a provider's reply, or raises."""
    return validate_structured_output(response, getattr(response_format, "_real", response_format))


def coerce_response(original: object, own: Converter, response: object) -> object:
    """Reads what the converter's model answered. It is asked again after any exception."""
    return read_structured(None, response, own.model) if isinstance(response, str) else response


def convert_without_asking(
    original: Callable[..., Any], own: Converter, *args: Any, **kwargs: Any
) -> Any:
    """Reads the text first, since `Agent.kickoff` has any that isn't plain JSON converted."""
    value = fit_response(None, own.model, own.text) if type(own) is Converter else None
    return original(own, *args, **kwargs) if value is None else value


def convert_to_model(
    original: Callable[..., Any],
    result: Any,
    output_pydantic: Any,
    output_json: Any,
    agent: Any = None,
    converter_cls: Any = None,
) -> Any:
    """Reads a task's output before CrewAI does. Of the async function, it returns the coroutine."""
    model = output_pydantic or output_json
    if model and converter_cls is None and isinstance(result, str):
        if (value := fit_response(None, model, result)) is not None:
            result = value
        elif agent is not None:
            converter_cls = Converter  # Straight to the model, past CrewAI's guesses.
    return original(result, output_pydantic, output_json, agent, converter_cls)


def ask_model(original: Callable[..., Any], *args: Any, **request: Any) -> Any:
    """Makes a request, and reads its typed answer if it asks for one.

    CrewAI's providers parse that inside the request, and would raise at a trailing comma.
    """
    model = request.get("response_model")
    is_own_provider = type(request.get("llm")).__module__.startswith("crewai.")
    if not (is_own_provider and isinstance(model, type) and issubclass(model, BaseModel)):
        return original(*args, **request)
    unfit: list[str] = []
    _unfit.set(unfit)
    stand_in = request["response_model"] = _make_stand_in(model)
    try:
        answer = original(*args, **request)
    except Exception:
        if not unfit:
            raise
        return unfit.pop()  # As text, it goes on to the converter.
    if isinstance(answer, stand_in):  # The provider had it as a dict.
        return model.model_construct(answer.model_fields_set, **dict(answer))
    return answer


@lru_cache(maxsize=256)
def _make_stand_in(model: type[BaseModel]) -> type[BaseModel]:
    """Returns a subclass with the same schema, whose JSON toolmend reads as the model itself."""

    def read_json(text: str, **_: object) -> BaseModel:
        unfit = _unfit.get([])
        unfit.append(text)
        value = validate_structured_output(text, model)
        unfit.clear()
        return value

    members = {"__doc__": model.__doc__, "__module__": model.__module__}
    stand_in: Any = type(model.__name__, (model,), members)
    stand_in.model_validate_json, stand_in._real = read_json, model
    return stand_in  # type: ignore[no-any-return]
