"""Requests to Chat Completions."""

from toolmend._providers import OUTPUT_ITEMS, Assembler, Json, OnChunk, chat, without
from toolmend.llm._transports.base import Request
from toolmend.llm._transports.sdk import SdkTransport


class ChatTransport(SdkTransport):
    path = "/chat/completions"

    def body(self, request: Request) -> Json:
        body = chat_body(self.model, request)
        if self.endpoint.is_openai and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")  # Reasoning models insist.
        return body

    def assembler(self, stream: bool, on_chunk: OnChunk) -> Assembler:
        return chat.Assembler(stream, on_chunk)


def chat_body(model: str, request: Request) -> Json:
    messages = [without(message, OUTPUT_ITEMS) for message in request.messages]
    body = {"model": model, "messages": messages, **request.settings}
    if request.tools:
        body["tools"] = list(request.tools)
    if request.stream:
        body["stream"] = True
    return body
