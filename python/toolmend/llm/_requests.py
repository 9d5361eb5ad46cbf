"""Sends a request with the settings that the server takes, and makes up here for the others."""

import re
from dataclasses import dataclass
from typing import Any

from toolmend._providers import Json, Turn, as_object, chat
from toolmend._steps import Steps
from toolmend.llm._answers import AnswerType
from toolmend.llm._errors import ProviderError
from toolmend.llm._sent_tools import SchemaMode, SentTools
from toolmend.llm._tool_choice import ToolChoice
from toolmend.llm._transports.base import ChunkSteps, Request, Transport

# The settings that we can do without, and how a server that rejects one names it.
_DISPENSABLE = {
    "stop": r"\bstop(?:_?sequences)?\b",
    "stream_options": "stream_options",
    "response_format": r"response.?format|json.?schema|text\.format",
    "tool_choice": r"tool.?choice|allowed_tools",
    "max_tokens": r"use .?max_completion_tokens",
    "max_completion_tokens": r"(?:unrecognized|unknown|unsupported) .{0,40}max_completion_tokens",
}
_REJECTIONS = (400, 422, 500)  # Some local servers answer a bad request with 500.
_IMAGE_REJECTIONS = (*_REJECTIONS, 404, 413, 415)  # OpenRouter finds no endpoint for them.
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_MODELS_WITHOUT_STOP = re.compile(r"(?:^|/)(?:o[1-9]|gpt-[5-9])(?:$|[-.])")
_FINE_TUNED = re.compile(r"(?:^|/)ft:|\.ft-")  # as OpenAI and Azure name them


@dataclass
class Prompt:
    """What the requests of one `call` or `run` are made from."""

    messages: list[Json]
    tools: SentTools
    answer_type: AnswerType | None
    stream: bool
    is_first: bool = True
    reasks: int = 0
    has_images_rejected: bool = False
    """Kept for one run only: the fault may be one picture's, and others share the `LLM`."""


class Requests:
    """One for each `LLM`, so that it learns only once what its server rejects."""

    def __init__(self, transport: Transport, settings: Json, stream: bool, strict: bool) -> None:
        self.transport = transport
        self.settings = settings
        self.stream = stream
        self.mode = SchemaMode(strict, bounds=not _FINE_TUNED.search(transport.model))
        self.choice = ToolChoice(settings.get("tool_choice"))
        self.rejected: set[str] = set()
        self.ignores_format = False
        if _MODELS_WITHOUT_STOP.search(transport.model):
            self.rejected.add("stop")

    def send(self, prompt: Prompt, on_chunk: ChunkSteps) -> Steps[Turn]:
        choice = self._choice(prompt)
        keys = self._dispensable(prompt, choice)
        left_out = {name for name, key in keys.items() if key in self.rejected}
        while True:
            request = self._request(prompt, choice, left_out)
            try:
                reply = yield from self.transport.send(request, on_chunk)
            except ProviderError as error:
                sent = (keys.keys() & request.settings) - left_out
                blamed = {name for name in sent if re.search(_DISPENSABLE[name], str(error), re.I)}
                if blamed and error.status_code in _REJECTIONS:
                    left_out |= blamed
                elif not _drops_images(prompt, error):
                    raise
            else:
                self.rejected |= {keys[name] for name in left_out}
                if "response_format" in request.settings and reply.ending == "complete":
                    self.ignores_format |= not reply.calls and as_object(reply.text) is None
                return self._within_limits(reply)

    def _choice(self, prompt: Prompt) -> Any:
        if prompt.reasks:
            return "none"
        return self.choice.sent(prompt.tools.toolbox, prompt.tools.definitions, prompt.is_first)

    def _dispensable(self, prompt: Prompt, choice: Any) -> dict[str, str]:
        """What this request can do without, each with the key under which that is remembered."""
        keys = {name: name for name in ("stop", "stream_options", *_TOKEN_LIMITS[:2])}
        if prompt.answer_type:  # A format may be rejected for its schema.
            keys["response_format"] = prompt.answer_type.instruction
        kind = choice.get("type") if isinstance(choice, dict) else choice
        if kind in ("none", "allowed_tools"):  # The toolbox enforces these in any case.
            keys["tool_choice"] = f"tool_choice={kind}"
        return keys

    def _request(self, prompt: Prompt, choice: Any, left_out: set[str]) -> Request:
        messages, tools, answer_type = prompt.messages, prompt.tools.definitions, prompt.answer_type
        settings = dict(self.settings)
        if prompt.stream:
            settings.setdefault("stream_options", {"include_usage": True})
        if "tool_choice" in left_out and choice != "none":
            tools = self.choice.offered(prompt.tools.toolbox, tools)
            choice = choice["allowed_tools"]["mode"]
        elif "tool_choice" in left_out:
            choice = None  # The tools stay: Bedrock wants them beside a history with calls.
        settings["tool_choice"] = choice if tools else None
        if not tools:
            settings.pop("parallel_tool_calls", None)
        if answer_type:
            # Given both tools and a format, most servers' grammars shut the calls out.
            takes_format = not tools or choice == "none" or self.transport.takes_tools_with_format
            is_native = takes_format and "response_format" not in left_out
            native = answer_type.native_format(self.mode) if is_native else None
            settings["response_format"] = native
            if not native or prompt.reasks or self.ignores_format:
                messages = answer_type.described_in(messages)
        if prompt.has_images_rejected:
            messages = chat.without_result_images(messages)
        for name in left_out & {"stop", "stream_options"}:
            settings.pop(name, None)
        self._name_token_limit(settings, left_out)
        sent = {name: value for name, value in settings.items() if value is not None}
        return Request(messages, tools, sent, prompt.stream)

    def _name_token_limit(self, settings: Json, left_out: set[str]) -> None:
        names = ["max_tokens", "max_completion_tokens"]
        if "max_completion_tokens" in settings or self.transport.prefers_max_completion_tokens:
            names.reverse()
        if limits := [settings.pop(name) for name in names if name in settings]:
            settings[names[names[0] in left_out]] = limits[0]

    def _within_limits(self, reply: Turn) -> Turn:
        # llama.cpp's Responses calls a reply completed when its tokens have run out.
        is_spent = reply.usage.completion_tokens in map(self.settings.get, _TOKEN_LIMITS)
        if is_spent and reply.ending in ("complete", "unknown", None):
            reply.finish_reason = "length"
        text = reply.text
        if places := [text.index(stop) for stop in self.settings.get("stop", ()) if stop in text]:
            reply.message["content"] = text[: min(places)]
            if reply.ending == "cut_off" and not reply.calls:
                reply.finish_reason = "stop"
        return reply


def _drops_images(prompt: Prompt, error: ProviderError) -> bool:
    """Whether to try again without the results' images. Servers have no common words for this."""
    if prompt.has_images_rejected or error.status_code not in _IMAGE_REJECTIONS:
        return False
    prompt.has_images_rejected = chat.without_result_images(prompt.messages) != prompt.messages
    return prompt.has_images_rejected
