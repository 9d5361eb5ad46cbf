"""A client's request: the tools that it offers, and the body that the server is sent."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from toolmend._mend import Plan, Policy, plan_turn
from toolmend._tools import Catalogue, Tool, as_tool, read_definition, share_catalogue, write_prompt
from toolmend._wire import TEXT, WHOLE, Call, Ending, History, Json, Turn, mend_history, omit
from toolmend.errors import ToolDefinitionError
from toolmend.proxy._writer import Writer

IN_PROMPT = "calls_as_text"
"""The rule of `mend_history` for a model whose tools are in its prompt."""

_FINISHED = (*WHOLE, Ending.STOPPED, Ending.UNSTATED)
_NO_TOOLS = Catalogue(())


class Request:
    """Reads a request to a model whose template has these `rules` of `mend_history`.

    Attributes:
        catalogue: The tools whose calls are mended. It is empty if the reply is not to be read.
        reserved: The names of the other tools, such as custom and hosted ones.
        messages: The history as mended. `given` is the client's.
    """

    def __init__(self, api: type[Writer], data: Json, rules: frozenset[str]) -> None:
        self._api, self._data, self.rules = api, data, rules
        self._namespaces: dict[str, tuple[str, str]] = {}
        self.tools = [each for tool in data.get("tools") or () for each in self._flatten(tool)]
        self._names = [(t.get("function") or t.get("custom") or t).get("name") for t in self.tools]
        mode, chosen = _read_choice(data.get("tool_choice"))
        self.needs_call = bool(chosen) or mode in ("required", "any")
        self.catalogue, self.reserved = _NO_TOOLS, []
        with suppress(ToolDefinitionError):
            read = filter(None, map(read_definition, self.tools))
            functions = {each["name"]: each for each in read if chosen in (None, each["name"])}
            self.reserved = [name for name in self._names if name and name not in functions]
            if mode != "none" and data.get("n") in (None, 1):
                self.catalogue = share_catalogue(functions, _make_tool, self.reserved)
        self.given = data.get(api.history_key) or []
        if isinstance(self.given, str):
            self.given = [api.shape.write_user(self.given)]
        self.messages = self._mend(list(map(_flatten_call, self.given)), rules & {IN_PROMPT})

    def write(self, messages: list[Json]) -> bytes | None:
        """Returns the body with this history, or None if the client's own says the same."""
        data = self._data | {"tools": self.tools} if self._namespaces else self._data
        if IN_PROMPT in self.rules and self.tools:
            data = omit(data, "tools", "tool_choice", "parallel_tool_calls")
            if self.catalogue.tools:
                messages = self._add_prompt(data, messages)
        if self.rules:
            messages = self._mend(messages, self.rules)
        if data is self._data and messages == self.given:
            return None
        return json.dumps(data | {self._api.history_key: messages}).encode()

    def plan(self, turn: Turn, messages: list[Json]) -> Plan | None:
        """Returns the plan of a reply, or None if it was cut off, filtered or paused."""
        data, history = self._data, History(messages, self._api.shape)
        # llama.cpp's Responses says "completed" at the limit too.
        limit = data.get("max_output_tokens")
        used = self._api.shape.count_tokens(turn.response or {}).completion_tokens
        if turn.ending not in _FINISHED or (limit and used >= limit):
            return None
        if IN_PROMPT in self.rules and not turn.calls:
            turn, history = replace(turn, original=turn.text), History(messages, TEXT)
        has_stops = bool((data.get("options") or data).get("stop"))
        policy = Policy(takes_thought_calls=True, stop_sequences=has_stops)
        return plan_turn(self.catalogue, turn, policy, history)

    def restore_namespace(self, call: Call) -> Call:
        """Returns a call under the namespace and name by which the client knows its tool."""
        namespace, name = self._namespaces.get(call.name, (call.namespace, call.name))
        return replace(call, name=name, namespace=namespace)

    def _mend(self, messages: list[Json], rules: frozenset[str]) -> list[Json]:
        is_continued = any(map(self._data.get, ("previous_response_id", "conversation")))
        provider = self._api.shape.name
        return mend_history(
            messages, provider, rules=rules, is_continued=is_continued, tool_names=self._names
        )

    def _add_prompt(self, data: Json, messages: list[Json]) -> list[Json]:
        """Adds the tools to the system prompt, in `data` or in the history that it returns."""
        prompt, key, holder = write_prompt(self.catalogue), self._api.system_key, data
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


def _read_choice(choice: Any) -> tuple[Any, str | None]:
    """Returns the mode of a `tool_choice`, and the tool that it names."""
    if not isinstance(choice, dict):
        return choice, None
    inner = choice.get(choice.get("type")) or choice
    return inner.get("mode") or choice.get("type"), inner.get("name")


def _make_tool(_name: str, function: Json) -> Tool:
    return as_tool(function)
