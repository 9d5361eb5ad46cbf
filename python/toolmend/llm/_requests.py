"""Sends a request with the settings that the server takes, and makes up here for the others."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from toolmend._steps import Steps
from toolmend._tools import Catalogue
from toolmend._wire import (
    CHAT,
    NOTE_HEADING,
    WHOLE,
    Ending,
    History,
    Json,
    Turn,
    find_rule,
    load_object,
    mend_history,
    omit,
)
from toolmend.llm._answers import AnswerType
from toolmend.llm._history import drop_result_images
from toolmend.llm._offer import ToolSettings, read_name
from toolmend.llm._results import ProviderError
from toolmend.llm._transports.base import TakePiece, Transport

# The settings that we can do without, and how a server that rejects one names it.
_DISPENSABLE = {
    "stop": r"\bstop(?:_?sequences)?\b",
    "stream_options": "stream_options",
    "response_format": r"response.?format|json.?schema|text\.format",
    "tool_choice": r"tool.?choice|allowed_tools",
    "max_tokens": r"use .?max_completion_tokens",
    "max_completion_tokens": r"(?:unrecognized|unknown|unsupported) .{0,40}max_completion_tokens",
}
# Local servers may answer a bad request with 500, and OpenRouter finds no endpoint for it.
_REJECTIONS = (400, 404, 413, 415, 422, 500)
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_MODELS_WITHOUT_STOP = re.compile(r"(?:^|/)(?:o[1-9]|gpt-[5-9])(?:$|[-.])")


@dataclass
class Prompt:
    """What the requests of one `call` or `run` are made from."""

    messages: list[Json]
    """The run's own history. Whatever is added to the prompt is appended to it, and so stays."""
    catalogue: Catalogue
    """The tools that may run."""
    definitions: list[Json]
    answer_type: AnswerType | None
    stream: bool
    is_first: bool = True
    reasks: int = 0
    accepted: int = 0
    """How many messages the server has taken with their images. Those stay as they are."""
    has_images_rejected: bool = False
    """Kept for one run only: the fault may be one picture's, and others share the `LLM`."""

    def describe_answer(self, instruction: str) -> None:
        """Appends the answer's schema, unless it is the last thing that the user said.

        Notes and images don't count: each schema that followed them would hide a loop.
        """
        texts = History(self.messages, CHAT).read_user_texts()
        said = next((text for text in texts if not text.startswith(NOTE_HEADING)), "")
        if not said.endswith(instruction):
            self.messages.append(CHAT.write_user(instruction))

    def drop_new_images(self) -> list[Json]:
        """Returns the messages without those images of results that the server has yet to take."""
        return self.messages[: self.accepted] + drop_result_images(self.messages[self.accepted :])


class Requests:
    """One for each `LLM`, so that it learns only once what its server rejects."""

    rejected = frozenset[str]()
    """The settings that the server can't take, as `_find_blamed` names them."""
    rules = frozenset[str]()
    """What the server's chat template asks of the order of messages."""
    ignores_format = False
    response_model = None
    """The default type of answers, which is no setting to send."""

    def __init__(self, transport: Transport, settings: Json, tools: ToolSettings) -> None:
        self.transport, self.settings, self.tools = transport, settings, tools
        self.stream = settings.pop("stream", False)
        stop = settings.pop("stop", ())
        if stop := list(filter(None, [stop] if isinstance(stop, str) else stop)):
            settings["stop"] = stop
        if not isinstance(settings.get("response_format", {}), Mapping):
            self.response_model = settings.pop("response_format")
        if _MODELS_WITHOUT_STOP.search(transport.model):
            self.rejected |= {"stop"}

    def send(self, prompt: Prompt, take_piece: TakePiece) -> Steps[Turn]:
        """Returns the reply. A request that the server rejects is changed and sent again."""
        rejected, rules, transport = self.rejected, self.rules, self.transport
        while True:
            request = self._write_request(prompt, rejected)
            messages = prompt.drop_new_images() if prompt.has_images_rejected else prompt.messages
            body = transport.write_body(request, messages)
            if rules:
                key, names = transport.history_key, prompt.catalogue.names.registered
                body[key] = mend_history(
                    body[key], transport.shape.name, rules=rules, tool_names=names
                )
            try:
                turn = yield from transport.send(body, take_piece)
                break
            except ProviderError as error:
                if error.status_code not in _REJECTIONS:
                    raise
                if (rule := find_rule(str(error))) and rule not in rules:
                    rules |= {rule}
                elif blamed := _find_blamed(str(error), request, prompt) - rejected:
                    rejected |= blamed
                elif prompt.drop_new_images() != messages:  # Servers have no common words for this.
                    prompt.has_images_rejected = True
                else:
                    raise
        if not prompt.has_images_rejected:
            prompt.accepted = len(messages)
        prompt.is_first = False
        self.rules |= rules
        self.rejected |= rejected
        if "response_format" in request and turn.ending in WHOLE:
            self.ignores_format |= not turn.calls and load_object(turn.text) is None
        return self._apply_limits(turn)

    def _write_request(self, prompt: Prompt, rejected: frozenset[str]) -> Json:
        """Returns a request in the shape of Chat Completions, but for its messages."""
        request = {"model": self.transport.model, **self.settings}
        if prompt.stream:
            request = {"stream": True, "stream_options": {"include_usage": True}, **request}
        tools, choice = self._choose_tools(prompt, "allowed_tools" in rejected)
        if choice == "none" and choice in rejected:
            choice = None  # The tools stay: Bedrock wants them beside a history with calls.
        if tools:
            request |= {"tools": tools, "tool_choice": choice}
        else:
            request = omit(request, "tool_choice", "parallel_tool_calls")
        if answer_type := prompt.answer_type:
            takes_format = not tools or self.transport.takes_format_beside_tools(choice)
            is_native = takes_format and answer_type.instruction not in rejected
            request["response_format"] = answer_type.format if is_native else None
            if self.ignores_format or not request["response_format"]:
                prompt.describe_answer(answer_type.instruction)
        preferred, fallback = "max_tokens", "max_completion_tokens"
        if fallback in request or self.transport.prefers_max_completion_tokens:
            preferred, fallback = fallback, preferred
        limit = request.pop(preferred, request.pop(fallback, None))
        request[fallback if preferred in rejected else preferred] = limit
        return drop_unset(omit(request, *rejected & {"stop", "stream_options"}))

    def _choose_tools(self, prompt: Prompt, lacks_allowed_tools: bool) -> tuple[list[Json], Any]:
        """Returns the `tools` and the `tool_choice` of the next request."""
        settings, tools, catalogue = self.tools, prompt.definitions, prompt.catalogue
        mode = "none" if prompt.reasks else settings.mode
        if mode in (None, "none"):
            return tools, mode
        if not prompt.is_first:  # A forced call on every step would never end.
            mode = "auto"
        elif settings.forced:
            tool = catalogue.find(settings.forced)
            return tools, _write_name(catalogue.get_sent_name(tool) if tool else settings.forced)
        if settings.allowed is None:
            return tools, mode
        allowed = [each for each in tools if catalogue.get(read_name(each))]
        if not (named := [_write_name(read_name(each)) for each in allowed] + settings.hosted):
            return tools, "none"
        if lacks_allowed_tools:
            return allowed + [t for t in tools if settings.hosted and "function" not in t], mode
        return tools, {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": named}}

    def _apply_limits(self, turn: Turn) -> Turn:
        """Returns the turn as `max_tokens` and `stop` leave it, whatever the server says."""
        # llama.cpp's Responses calls a reply completed when its tokens have run out.
        spent = self.transport.shape.count_tokens(turn.response or {}).completion_tokens
        is_broken = turn.ending in (Ending.FAILED, Ending.FILTERED)
        if spent in map(self.settings.get, _TOKEN_LIMITS) and not is_broken:
            turn.finish_reason = "length"
        text = turn.text
        if places := [text.index(stop) for stop in self.settings.get("stop", ()) if stop in text]:
            turn.parts = turn.replace_text(text[: min(places)]).parts
            if turn.ending is Ending.CUT_OFF and not turn.calls:
                turn.finish_reason = "stop"
        return turn


def drop_unset(fields: Json) -> Json:
    """Returns the fields that aren't None."""
    return {name: value for name, value in fields.items() if value is not None}


def _find_blamed(error: str, request: Json, prompt: Prompt) -> set[str]:
    """Returns what an error names of the settings that a request can do without."""
    choice = request.get("tool_choice")
    kind = choice.get("type") if isinstance(choice, dict) else choice
    keys = {
        # A format may be rejected for its schema alone.
        "response_format": prompt.answer_type and prompt.answer_type.instruction,
        # Planning enforces these two in any case.
        "tool_choice": kind if kind in ("none", "allowed_tools") else None,
    }
    named = (name for name, words in _DISPENSABLE.items() if re.search(words, error, re.I))
    return {key for name in named if name in request and (key := keys.get(name, name))}


def _write_name(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}
