"""A client's request: the tools that it offers, and the body that the server is sent."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from toolmend._mend import Plan, PlannedCall, Policy, make_retry, plan_turn
from toolmend._tools import Catalogue, read_definition, share_catalogue, write_prompt
from toolmend._wire import TEXT, WHOLE, Call, Ending, History, Json, Mender, Opaque, Turn, omit
from toolmend.errors import ToolDefinitionError
from toolmend.proxy._journal import Journal
from toolmend.proxy._writer import Writer

IN_PROMPT = "calls_as_text"
"""The rule of `mend_history` for a model whose tools are in its prompt."""

MAX_REMEMBERED = 100

_PREVIOUS = "previous_response_id"
_FINISHED = (*WHOLE, Ending.STOPPED, Ending.UNSTATED)
_MUST_CALL = "This request needs a call of a tool. Make it now."
_NO_TOOLS = Catalogue(())


class Request:
    """Reads a request's bytes and their value.

    Attributes:
        rules: What the model's template demands, as rules of `mend_history`.
        catalogue: The tools whose calls are mended. It is empty if the reply is not to be read.

    A server stores a response unmended. So `mended` has, for the id of each recent response that
    we changed, the request's fields that say what the client saw, and these are sent instead.
    """

    def __init__(
        self, api: type[Writer], body: bytes, data: Json, rules: set[str], mended: dict[str, Json]
    ) -> None:
        self.api, self.rules, self._mended = api, rules, mended
        self.model = str(data.get("model"))
        self._given = data.get(api.history_key) or []
        if isinstance(self._given, str):
            self._given = [api.shape.write_user(self._given)]
        if earlier := mended.get(data.get(_PREVIOUS, "")):
            self._given = earlier["input"] + self._given
            data = omit(data, _PREVIOUS) | earlier | {"input": self._given}
            body = json.dumps(data).encode()
        self.body, self._data = body, data
        self.messages = list(map(_flatten_call, self._given))
        self._namespaces: dict[str, tuple[str, str]] = {}
        self.tools = [each for tool in data.get("tools") or () for each in self._flatten(tool)]
        self._names = _list_names(self.tools)
        mode, self._chosen = _read_choice(choice := data.get("tool_choice"))
        self._needs_call = mode in ("required", "any")
        self.takes_one_call = data.get("parallel_tool_calls") is False or (
            isinstance(choice, dict) and choice.get("disable_parallel_tool_use")
        )
        self.catalogue = _NO_TOOLS
        is_one_reply = data.get("n") in (None, 1)
        if mode != "none" and is_one_reply and len(set(self._names)) == len(self._names):
            with suppress(ToolDefinitionError):
                read = filter(None, map(read_definition, self.tools))
                functions = {
                    f["name"]: f for f in read if f["name"] in (self._chosen or self._names)
                }
                absent = [name for name in self._names if name not in functions]
                self.catalogue = share_catalogue(functions, absent)

    def write(self, messages: list[Json], journal: Journal) -> bytes:
        """Returns the body with this history: the client's own bytes if they say the same."""
        data = self._data | {"tools": self.tools} if self._namespaces else self._data
        if IN_PROMPT in self.rules and self.tools:
            data = omit(data, "tools", "tool_choice", "parallel_tool_calls")
            if self.catalogue.tools:
                messages = self._add_prompt(data, messages)
        is_continued = bool(data.get(_PREVIOUS) or data.get("conversation"))
        mended = Mender(self.api.shape, self.rules, is_continued, self._names).mend(messages)
        if mended != messages and not self.rules:
            journal.note("mended", "the history")
        if data is self._data and mended == self._given:
            return self.body
        return json.dumps(data | {self.api.history_key: mended}).encode()

    def remember(self, response: Json) -> None:
        """Keeps a response as the client got it, if the client may go on from its id."""
        data, mended = self._data, self._mended
        if "output" in response and data.get("store") is not False and not data.get("conversation"):
            previous = {_PREVIOUS: data[_PREVIOUS]} if data.get(_PREVIOUS) else {}
            mended[response.get("id") or "?"] = previous | {
                "input": self._given + response["output"]
            }
            if len(mended) > MAX_REMEMBERED:
                del mended[next(iter(mended))]

    def is_tool(self, name: str) -> bool:
        """Whether a name is, or resembles, that of a tool whose calls are mended."""
        return bool(self.catalogue.find(name))

    def can_judge(self, planned: PlannedCall) -> bool:
        """Whether a call is not a native one of a tool that has no usable schema here."""
        call = planned.call
        is_hosted = not planned.tool and call.name in (self._chosen or self._names)
        is_invalid = isinstance(planned.error, ToolDefinitionError)
        return not (call.original and (call.namespace or is_hosted or is_invalid))

    def plan(self, turn: Turn, messages: list[Json]) -> Plan | None:
        """Returns the plan of a reply, or None if it was cut off, filtered or broken off."""
        data, history = self._data, History(messages, self.api.shape)
        # llama.cpp's Responses says "completed" at the limit too.
        limit = data.get("max_output_tokens")
        awaits_client = turn.ending is Ending.PAUSED and not turn.calls  # As for a custom call.
        if not (turn.ending in _FINISHED or awaits_client) or (
            limit and self.count_output(turn) >= limit
        ):
            return None
        if IN_PROMPT in self.rules and not turn.calls:
            turn, history = replace(turn, original=turn.text), History(messages, TEXT)
        has_stops = bool((data.get("options") or data).get("stop"))
        policy = Policy(takes_thought_calls=True, stop_sequences=has_stops)
        plan = plan_turn(self.catalogue, turn, policy, history)
        # The work of a hosted tool meets the demand too.
        if self._needs_call and plan.answer is not None and Opaque not in map(type, turn.parts):
            return replace(plan, verdict=make_retry(turn, _MUST_CALL))
        return plan

    def count_output(self, turn: Turn) -> int:
        """Returns how many tokens a reply took."""
        return self.api.shape.count_tokens(turn.response or {}).completion_tokens

    def restore_namespace(self, call: Call) -> Call:
        """Returns a call under the namespace and name by which the client knows its tool."""
        namespace, name = self._namespaces.get(call.name, (call.namespace, call.name))
        return replace(call, name=name, namespace=namespace)

    def _add_prompt(self, data: Json, messages: list[Json]) -> list[Json]:
        """Adds the tools to the system prompt, in `data` or in the history that it returns."""
        prompt, key, holder = write_prompt(self.catalogue), self.api.system_key, data
        if key == "content":
            has_system = messages[0].get("role") in ("system", "developer")
            holder = dict(messages[0]) if has_system else {"role": "system"}
            messages = [holder, *messages[has_system:]]
        if isinstance(system := holder.get(key), list):
            holder[key] = [*system, {"type": "text", "text": prompt}]
        else:
            holder[key] = f"{system}\n\n{prompt}" if system else prompt
        return messages

    def _flatten(self, tool: Json) -> list[Json]:
        """Takes the functions out of a namespace, which llama.cpp would skip."""
        if tool.get("type") != "namespace":
            return [tool]
        functions, others = [], []
        for member in tool["tools"]:
            if member.get("type") == "function":
                name = f"{tool['name']}__{member['name']}"
                self._namespaces[name] = tool["name"], member["name"]
                functions.append(member | {"name": name})
            else:
                others.append(member)
        return [*functions, tool | {"tools": others}] if others else functions


def _flatten_call(item: Json) -> Json:
    if item.get("namespace") and item.get("type") == "function_call":
        return omit(item, "namespace") | {"name": f"{item['namespace']}__{item['name']}"}
    return item


def _read_choice(choice: Any) -> tuple[Any, list[str]]:
    """Returns the mode of a `tool_choice`, and the only tools that it allows, if it names any."""
    if not isinstance(choice, dict):
        return choice, []
    inner = choice.get(choice.get("type")) or choice
    if "name" in inner:
        return "required", [inner["name"]]
    return inner.get("mode") or choice.get("type"), _list_names(inner.get("tools", ()))


def _list_names(tools: list[Json]) -> list[str]:
    named = (tool.get("function") or tool.get("custom") or tool for tool in tools)
    return [each["name"] for each in named if "name" in each]
