"""The ways to reach a model, and which one a model and URL get by default."""

from typing import Literal

from toolmend.llm._results import LLMUsageError
from toolmend.llm._transports.base import Transport
from toolmend.llm._transports.endpoint import Endpoint
from toolmend.llm._transports.litellm import LiteLLMTransport
from toolmend.llm._transports.sdk import ChatTransport, ResponsesTransport

TransportName = Literal["chat", "responses", "litellm"]

_TRANSPORTS: dict[str, type[Transport]] = {
    "chat": ChatTransport,
    "responses": ResponsesTransport,
    "litellm": LiteLLMTransport,
}


def default_transport(model: str, endpoint: Endpoint) -> TransportName:
    if not endpoint.is_openai:
        path = endpoint.url.partition("?")[0].rstrip("/")
        return "responses" if path.endswith(ResponsesTransport.path) else "chat"
    names_other_provider = "/" in model.removeprefix("openai/")
    return "litellm" if names_other_provider and not endpoint.base_url else "responses"


def make_transport(name: TransportName, model: str, endpoint: Endpoint) -> Transport:
    if name not in _TRANSPORTS:
        raise LLMUsageError(f"transport must be one of {', '.join(_TRANSPORTS)}, not {name!r}.")
    if name != "litellm" and endpoint.is_openai:
        model = model.removeprefix("openai/")
    return _TRANSPORTS[name](model, endpoint)
