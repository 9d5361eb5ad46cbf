"""Sends a request with the settings that the server takes, and makes up here for the others."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from toolmend._steps import Steps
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
from toolmend.llm._history import drop_item_ids, drop_result_images
from toolmend.llm._offer import Offer, SchemaMode, ToolChoice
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
_FINE_TUNED = re.compile(r"(?:^|/)ft:|\.ft-")  # as OpenAI and Azure name them


@dataclass
class Prompt:
    """What the requests of one `call` or `run` are made from."""

    messages: list[Json]
    """The run's own history. Whatever is added to the prompt is appended to it, and so stays."""
    offer: Offer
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

    def mend(self, messages: list[Json], rules: Collection[str] = ()) -> list[Json]:
        """Returns messages as any server takes them, or one with these rules."""
        if "no_item_ids" in rules:
            messages = list(map(drop_item_ids, messages))
        names = self.offer.catalogue.names.registered
        return mend_history(messages, "chat", rules=rules, tool_names=names)

    def drop_new_images(self) -> list[Json]:
        """Returns the messages without those images of results that the server has yet to take."""
        return self.messages[: self.accepted] + drop_result_images(self.messages[self.accepted :])


class Requests:
    """One for each `LLM`, so that it learns only once what its server rejects."""

    def __init__(self, transport: Transport, settings: Json, stream: bool, strict: bool) -> None:
        self.transport = transport
        self.settings = settings
        self.response_model = None
        """The default type of answers, which is no setting to send."""
        if not isinstance(settings.get("response_format", {}), Mapping):
            self.response_model = settings.pop("response_format")
        self.stream = stream
        self.mode = SchemaMode(strict, bounds=not _FINE_TUNED.search(transport.model))
        self.choice = ToolChoice(settings.get("tool_choice"))
        self.rejected: set[str] = set()
        self.rules: frozenset[str] = frozenset()
        """What the server's chat template asks of the order of messages."""
        self.ignores_format = False
        if _MODELS_WITHOUT_STOP.search(transport.model):
            self.rejected.add("stop")

    def send(self, prompt: Prompt, take_piece: TakePiece) -> Steps[Turn]:
        """Returns the reply. A request that the server rejects is changed and sent again."""
        choice = "none" if prompt.reasks else self.choice.write(prompt.offer, prompt.is_first)
        keys = _list_dispensable(prompt, choice)
        left_out = {name for name, key in keys.items() if key in self.rejected}
        rules = self.rules
        while True:
            request = self._write_request(prompt, choice, left_out)
            messages = prompt.drop_new_images() if prompt.has_images_rejected else prompt.messages
            request["messages"] = prompt.mend(messages, rules) if rules else messages
            try:
                turn = yield from self.transport.send(request, take_piece)
                break
            except ProviderError as error:
                if error.status_code not in _REJECTIONS:
                    raise
                sent = (keys.keys() & request) - left_out
                blamed = {name for name in sent if re.search(_DISPENSABLE[name], str(error), re.I)}
                if (rule := find_rule(str(error))) and rule not in rules:
                    rules |= {rule}
                elif blamed:
                    left_out |= blamed
                elif prompt.drop_new_images() != messages:  # Servers have no common words for this.
                    prompt.has_images_rejected = True
                else:
                    raise
        if not prompt.has_images_rejected:
            prompt.accepted = len(messages)
        prompt.is_first = False
        self.rules |= rules
        self.rejected |= {keys[name] for name in left_out}
        if "response_format" in request and turn.ending in WHOLE:
            self.ignores_format |= not turn.calls and load_object(turn.text) is None
        return self._apply_limits(turn)

    def _write_request(self, prompt: Prompt, choice: Any, left_out: set[str]) -> Json:
        """Returns a request in the shape of Chat Completions, but for its messages."""
        tools, answer_type = prompt.offer.definitions, prompt.answer_type
        request = {"model": self.transport.model, **self.settings}
        if prompt.stream:
            request = {"stream": True, "stream_options": {"include_usage": True}, **request}
        if "tool_choice" in left_out and choice != "none":
            hosted = [each for each in tools if self.choice.hosted and "function" not in each]
            tools, choice = prompt.offer.list_allowed() + hosted, choice["allowed_tools"]["mode"]
        elif "tool_choice" in left_out:
            choice = None  # The tools stay: Bedrock wants them beside a history with calls.
        if tools:
            request |= {"tools": tools, "tool_choice": choice}
        else:
            request = omit(request, "tool_choice", "parallel_tool_calls")
        if answer_type:
            takes_format = not tools or self.transport.takes_format_beside_tools(choice)
            is_native = takes_format and "response_format" not in left_out
            request["response_format"] = answer_type.write_format(self.mode) if is_native else None
            if self.ignores_format or not request["response_format"]:
                prompt.describe_answer(answer_type.instruction)
        self._name_token_limit(request, left_out)
        request = omit(request, *left_out & {"stop", "stream_options"})
        return {name: value for name, value in request.items() if value is not None}

    def _name_token_limit(self, request: Json, left_out: set[str]) -> None:
        preferred, fallback = "max_tokens", "max_completion_tokens"
        if fallback in request or self.transport.prefers_max_completion_tokens:
            preferred, fallback = fallback, preferred
        limit = request.pop(preferred, request.pop(fallback, None))
        request[fallback if preferred in left_out else preferred] = limit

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


def _list_dispensable(prompt: Prompt, choice: Any) -> dict[str, str]:
    """Returns what a request can do without, each with the key under which that is remembered."""
    keys = {name: name for name in ("stop", "stream_options", *_TOKEN_LIMITS[:2])}
    if prompt.answer_type:  # A format may be rejected for its schema.
        keys["response_format"] = prompt.answer_type.instruction
    kind = choice.get("type") if isinstance(choice, dict) else choice
    if kind in ("none", "allowed_tools"):  # Planning enforces these in any case.
        keys["tool_choice"] = f"tool_choice={kind}"
    return keys
