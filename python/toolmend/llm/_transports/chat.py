"""Requests to Chat Completions."""

from toolmend._providers import OUTPUT_ITEMS, Assembler, Json, OnChunk, chat, without
from toolmend.llm._transports.base import Request
from toolmend.llm._transports.sdk import SdkTransport


class ChatTransport(SdkTransport):
    path = "/chat/completions"

    @property
    def prefers_max_completion_tokens(self) -> bool:
        return self.endpoint.is_openai or self.endpoint.is_azure  # Reasoning models insist.

    def body(self, request: Request) -> Json:
        return chat_body(self.model, request)

    def assembler(self, stream: bool, on_chunk: OnChunk) -> Assembler:
        return chat.Assembler(stream, on_chunk)


def chat_body(model: str, request: Request) -> Json:
    messages = [without(m, OUTPUT_ITEMS) if OUTPUT_ITEMS in m else m for m in request.messages]
    body = {"model": model, "messages": messages, **request.settings}
    if request.tools:
        body["tools"] = list(request.tools)
    if request.stream:
        body["stream"] = True
    return body
