"""Requests to OpenAI's Responses API, which its current models need for tools."""

from toolmend._providers import Assembler, Json, OnChunk, responses
from toolmend.llm._transports.base import Request
from toolmend.llm._transports.sdk import SdkTransport


class ResponsesTransport(SdkTransport):
    path = "/responses"

    def body(self, request: Request) -> Json:
        items = [item for message in request.messages for item in responses.input_items(message)]
        body = {"model": self.model, "input": items, **request.settings}
        for absent in ("stop", "stream_options"):
            body.pop(absent, None)
        for limit in ("max_tokens", "max_completion_tokens"):
            if limit in body:
                body["max_output_tokens"] = body.pop(limit)
        if effort := body.pop("reasoning_effort", None):
            body["reasoning"] = {**body.get("reasoning", {}), "effort": effort}
        if shape := body.pop("response_format", None):
            body["text"] = {**body.get("text", {}), "format": _flat(shape)}
        if isinstance(body.get("tool_choice"), dict):
            body["tool_choice"] = choice = _flat(body["tool_choice"])
            if "tools" in choice:
                choice["tools"] = list(map(_flat, choice["tools"]))
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        if request.stream:
            body["stream"] = True
        return body

    def assembler(self, stream: bool, on_chunk: OnChunk) -> Assembler:
        return responses.Assembler(stream, on_chunk)


def _flat(tagged: Json) -> Json:
    """Chat Completions nests an object's fields under the name of its type; Responses doesn't."""
    fields = dict(tagged)
    nested = fields.pop(fields.get("type", ""), {})
    return {**fields, **nested}


def _tool(tool: Json) -> Json:
    return responses.definition(tool["function"]) if "function" in tool else tool
