"""From the calls of one reply to their results."""

import json
import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from toolmend._calling import ToolCalling
from toolmend._core import ToolResult, aexecute, execute
from toolmend._loops import concurrently
from toolmend._schema import BoundCall, Ending
from toolmend.errors import ParseError, ToolmendError
from toolmend.events import ToolValidateInputErrorEvent, event_bus
from toolmend.llm._errors import VetoError
from toolmend.llm._exchange import Reply, as_object
from toolmend.llm._offers import Offer
from toolmend.llm._results import Json
from toolmend.llm._steps import Step, Steps, settled
from toolmend.names import MAX_NAME_LENGTH
from toolmend.parsing import parse_arguments
from toolmend.parsing.replies import FoundCall

BeforeCall = Callable[[ToolCalling], Any]

CUT_OFF = "The reply reached the token limit, so its last call may be unfinished and was not run."
_ILLEGAL_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")


@dataclass
class ReplyCalls:
    """`found` are the calls that were recovered from `text`, if the reply had none of its own."""

    reply: Reply
    offer: Offer
    text: str
    found: Sequence[FoundCall]

    @property
    def unfinished(self) -> Json | None:
        """Some providers close the brackets of a cut-off call, so valid JSON proves nothing."""
        is_native = self.reply.calls and not self.found
        return self.reply.calls[-1] if is_native and self.reply.is_cut_off else None

    def run(
        self, source: object, context: Json, ending: Ending | None, before_call: BeforeCall | None
    ) -> Steps[list[ToolResult]]:
        """Every call is checked before the first one runs."""
        outcomes: list[BoundCall | ToolResult] = []
        for index, call in enumerate(self.reply.calls):
            asked = call["function"]["name"]
            toolbox, name = self.offer.locate(asked)
            arguments = self.found[index] if self.found else call["function"]["arguments"]
            try:
                if call is self.unfinished:
                    raise _cut_off(source, context, name, call)
                bound = toolbox.bind(
                    name,
                    arguments,
                    asked=asked,
                    ending=ending,
                    reply=self.text,
                    null_is_absent=self.offer.is_strict(asked) or None,
                    source=source,
                    call_id=context["call_id"],
                )
            except ToolmendError as error:
                outcomes.append(ToolResult(name, error=error))
                continue
            if asked in self.offer.registered_names:  # The model was given this spelling.
                bound.repairs = tuple(each for each in bound.repairs if each.name != "tool_name")
            is_users = toolbox is self.offer.toolbox
            veto = (yield from _veto(before_call, bound)) if before_call and is_users else None
            outcomes.append(ToolResult(name, error=veto) if veto else bound)

        def run_in_order() -> list[ToolResult]:
            return [
                each if isinstance(each, ToolResult) else execute(each, source=source, **context)
                for each in outcomes
            ]

        async def result_of(each: BoundCall | ToolResult) -> ToolResult:
            if isinstance(each, ToolResult):
                return each
            return await aexecute(each, source=source, **context)

        results: list[ToolResult] = yield Step(
            run_in_order, lambda: concurrently(map(result_of, outcomes))
        )
        return results

    def for_history(self) -> Json:
        """The reply with legal names and well-formed arguments: servers reject anything else."""
        calls = []
        for call in self.reply.calls:
            asked, text = call["function"]["name"], call["function"]["arguments"]
            name = (
                self.offer.sent_name(asked)
                or _ILLEGAL_IN_NAME.sub("_", asked)[:MAX_NAME_LENGTH]
                or "_"
            )
            arguments = "{}" if call is self.unfinished else _well_formed(text)
            calls.append({**call, "function": {"name": name, "arguments": arguments}})
        return {**self.reply.message, "tool_calls": calls}


def _cut_off(source: object, context: Json, name: str, call: Json) -> ParseError:
    asked, text = call["function"]["name"], call["function"]["arguments"]
    error = ParseError(f"{CUT_OFF} Send it again, shorter or in parts.", "truncated", len(text))
    if event_bus.listens(ToolValidateInputErrorEvent):
        fields = {"tool_name": name, "tool_args": text, "asked": asked, "error": error, **context}
        event_bus.emit(source, ToolValidateInputErrorEvent(**fields))
    return error


def _veto(before_call: BeforeCall, bound: BoundCall) -> Steps[VetoError | None]:
    calling = ToolCalling(tool_name=bound.tool.name, arguments=deepcopy(bound.arguments))
    verdict = yield from settled(before_call(calling))
    if verdict is None or verdict is True:
        return None
    reason = verdict if isinstance(verdict, str) else ""
    return VetoError(f"This call was not allowed, and did not run. {reason}".rstrip())


def _well_formed(text: str) -> str:
    """The text itself if it is a JSON object, since signatures may cover it; else what it means."""
    try:
        meant = json.dumps(parse_arguments(text), allow_nan=False)
    except ValueError:
        return "{}"
    return meant if as_object(text) is None else text
