"""Sends a request with the settings that the server takes, and makes up here for the others."""

import re
from typing import Any

from toolmend._providers import Json, OnChunk, Turn
from toolmend._steps import Steps, either
from toolmend.llm._answers import AnswerType
from toolmend.llm._errors import ProviderError
from toolmend.llm._transports.base import Request, Transport

# The settings that we can do without, and how a server that rejects one names it.
_DISPENSABLE = {
    "stop": re.compile(r"\bstop(?:_?sequences)?\b", re.IGNORECASE),
    "stream_options": re.compile("stream_options"),
    "response_format": re.compile(r"response.?format|json.?schema|text\.format", re.IGNORECASE),
}
_REJECTIONS = (400, 422, 500)  # Some local servers answer a bad request with 500.
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_MODELS_WITHOUT_STOP = re.compile(r"(?:^|/)(?:o[1-9]|gpt-[5-9])(?:$|[-.])")


class Requests:
    """One for each `LLM`, so that it learns only once what its server rejects."""

    def __init__(self, transport: Transport, settings: Json, stream: bool, strict: bool) -> None:
        self.transport = transport
        self.settings = settings
        self.stream = stream
        self.strict = strict
        self.rejected: set[str] = set()
        if _MODELS_WITHOUT_STOP.search(transport.model):
            self.rejected.add("stop")

    @property
    def forced_tool(self) -> str | None:
        match self.settings.get("tool_choice"):
            case {"function": {"name": str(name)}} | {"type": "function", "name": str(name)}:
                return name
        return None

    def send(
        self,
        messages: list[Json],
        tools: list[Json],
        answer_type: AnswerType | None,
        tool_choice: Any,
        on_chunk: OnChunk,
    ) -> Steps[Turn]:
        # A format may be rejected for its schema, so that is remembered for each type.
        keys = {"stop": "stop", "stream_options": "stream_options"}
        if answer_type:
            keys["response_format"] = repr(answer_type.schema)
        wanted = self._settings(bool(tools), answer_type, tool_choice)
        left_out = {name for name, key in keys.items() if key in self.rejected}
        while True:
            settings = {name: value for name, value in wanted.items() if name not in left_out}
            shown = messages
            if answer_type and "response_format" not in settings:
                shown = answer_type.described_in(messages)
            request = Request(shown, tools, settings, self.stream)
            try:
                reply = yield either(self.transport.send, self.transport.asend, request, on_chunk)
            except ProviderError as error:
                blamed = {n for n in keys.keys() & settings if _DISPENSABLE[n].search(str(error))}
                if error.status_code not in _REJECTIONS or not blamed:
                    raise
                left_out |= blamed
            else:
                self.rejected |= {keys[name] for name in left_out}
                return self._within_limits(reply)

    def _settings(self, has_tools: bool, answer_type: AnswerType | None, choice: Any) -> Json:
        settings = dict(self.settings)
        if self.stream:
            settings.setdefault("stream_options", {"include_usage": True})
        if not has_tools:
            settings.pop("tool_choice", None)
            settings.pop("parallel_tool_calls", None)
        elif choice:
            settings["tool_choice"] = choice
        if answer_type:
            settings.pop("response_format", None)
            # Given both tools and a format, most servers' grammars shut the calls out.
            may_call = has_tools and choice != "none"
            takes_format = not may_call or self.transport.takes_tools_with_format
            if takes_format and (native := answer_type.native_format(self.strict)):
                settings["response_format"] = native
        return settings

    def _within_limits(self, reply: Turn) -> Turn:
        # llama.cpp's Responses calls a reply completed when its tokens have run out.
        limits = [self.settings.get(name) for name in _TOKEN_LIMITS]
        if reply.usage.completion_tokens in limits and reply.ending in (
            "complete",
            "unknown",
            None,
        ):
            reply.finish_reason = "length"
        text = reply.text
        if places := [text.index(stop) for stop in self.settings.get("stop", ()) if stop in text]:
            reply.message["content"] = text[: min(places)]
            if reply.ending == "cut_off" and not reply.calls:
                reply.finish_reason = "stop"
        return reply
