"""Tells from a response or a history which provider wrote it, and reads it without any SDK."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from toolmend._providers import anthropic, chat, failures, responses
from toolmend._providers.turn import DROPPED, Call, Json, ProviderName, ResultMessage, Turn
from toolmend.errors import ResponseError

PROVIDERS: dict[ProviderName, Any] = {"chat": chat, "responses": responses, "anthropic": anthropic}

_EXPECTED = (
    "Give the whole response of Chat Completions, Responses or Anthropic Messages, the events of "
    "its stream, or the reply's text."
)
_ANTHROPIC_EVENTS = ("message_start", "content_block_start", "ping")


def as_json(item: Any) -> Json:
    """An SDK's object as the dict that was sent."""
    if type(item) is dict:
        return item
    if not hasattr(item, "model_dump"):
        if isinstance(item, Mapping):
            return dict(item)
        raise ResponseError(f"A {type(item).__name__} is no response or message. {_EXPECTED}")
    # Responses repeats the request's tools, which may be thousands.
    options = {"exclude_none": True, "by_alias": True, "warnings": False, "exclude": {"tools"}}
    return item.model_dump(**options)  # type: ignore[no-any-return]


def read_response(response: Any) -> Turn | list[Json]:
    """The turn in a response or a stream. A list of messages comes back as one."""
    is_stream = hasattr(response, "__next__") or (
        hasattr(response, "__iter__")
        and not (hasattr(response, "model_dump") or isinstance(response, (Mapping, bytes)))
    )
    if not is_stream and hasattr(response, "__aiter__"):
        raise ResponseError("An async stream needs ahandle, or a list of its events.")
    events = map(_checked, response if is_stream else [response])
    first = next(events, None)
    if first is None:
        raise ResponseError("The stream has no events: it broke at once, or has been read already.")
    provider = _provider_of(first, is_stream)
    if provider is None:
        if is_stream and ("role" in first or first.get("type") in ("reasoning", "function_call")):
            return [first, *events]
        raise ResponseError(f"This is no response; its keys are {[*first]!s:.200}. {_EXPECTED}")
    assembler = PROVIDERS[provider].Assembler(is_stream)
    for event in chain([first], events):
        _shaped(provider, assembler.feed, event)
    turn: Turn = _shaped(provider, assembler.turn)
    if not turn.finish_reason and type(response).__name__.startswith("ParsedChatCompletion"):
        turn.finish_reason = DROPPED  # OpenAI's stream helper makes one of a broken stream too.
    return turn


def _shaped(provider: str, read: Any, *event: Json) -> Any:
    try:
        return read(*event)
    except (AttributeError, LookupError, TypeError) as error:
        reason = f"{type(error).__name__}: {error}"
        raise ResponseError(f"The response is not in the shape of {provider} ({reason}).") from None


def _checked(event: Any) -> Json:
    data = as_json(event)
    if data.get("error"):
        raise failures.reported(data["error"])
    return data


def _provider_of(first: Json, is_stream: bool) -> ProviderName | None:
    kind = str(first.get("type"))
    if "choices" in first or (is_stream and kind == "chunk"):
        return "chat"
    if is_stream:
        is_responses = kind.startswith("response.") or kind == "error"
        return "responses" if is_responses else "anthropic" if kind in _ANTHROPIC_EVENTS else None
    if isinstance(first.get("output"), list):
        return "responses"
    # A message alone doesn't say how the reply ended.
    is_anthropic = (
        isinstance(first.get("content"), list) and {"stop_reason", "usage"} & first.keys()
    )
    return "anthropic" if is_anthropic else None


def unanswered(history: Sequence[Any]) -> Turn | None:
    """The calls at the end of a history that have no result yet."""
    answered: set[str] = set()
    found: list[tuple[ProviderName, list[Call]]] = []
    in_results = True
    for message in map(as_json, reversed(history)):
        results = [each.id for module in PROVIDERS.values() for each in module.results_in(message)]
        if results and in_results:
            answered.update(results)
        elif results or message.get("role", "assistant") != "assistant":
            break
        else:
            in_results = False
            found += ((name, [*module.calls_in(message)]) for name, module in PROVIDERS.items())
    waiting = [(n, c) for n, calls in reversed(found) for c in calls if c.id not in answered]
    if not waiting:
        return None
    return Turn({}, [call for _, call in waiting], provider=waiting[0][0])


def results_in(history: Sequence[Any]) -> Iterator[ResultMessage]:
    for message in map(as_json, history):
        for module in PROVIDERS.values():
            yield from module.results_in(message)
