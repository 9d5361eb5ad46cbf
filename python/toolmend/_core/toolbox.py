"""A catalogue of tools, and the whole way from what a model wrote to a result."""

import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from toolmend._core.execute import ToolResult, aexecute, execute
from toolmend._core.tool import Tool, as_tool
from toolmend._loops import concurrently
from toolmend._schema import BoundCall, Ending, bind, is_cut_off
from toolmend.errors import ParseError, ToolDefinitionError, ToolmendError, UnknownToolError
from toolmend.events import (
    ToolSelectionErrorEvent,
    ToolUsageEvent,
    ToolValidateInputErrorEvent,
    event_bus,
)
from toolmend.names import NameIndex

if TYPE_CHECKING:
    from toolmend._calling import ToolCalling
    from toolmend._search import SearchIndex
    from toolmend.embeddings import Embed
    from toolmend.parsing.replies import FoundCall

_Options = tuple[Ending | None, bool, bool | None]
"""`ending`, `drop_undeclared` and `null_is_absent`."""


class Toolbox:
    """An immutable catalogue of `Tool`s, plain functions, or CrewAI- and LangChain-shaped tools.

    `embed` turns a list of texts into vectors, and makes `search` hybrid.
    """

    def __init__(self, tools: Iterable[Any], *, embed: "Embed | None" = None) -> None:
        self._tools: dict[str, Tool] = {}
        for tool in map(as_tool, tools):
            if tool.name in self._tools:
                raise ToolDefinitionError(f"Two tools are named {tool.name!r}.")
            self._tools[tool.name] = tool
        self._index = NameIndex(self._tools)
        self._embed = embed
        self._search_index: SearchIndex[Tool] | None = None
        self._search_lock = threading.Lock()

    @property
    def names(self) -> tuple[str, ...]:
        return self._index.names

    def __len__(self) -> int:
        return len(self._tools)

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __getitem__(self, name: str) -> Tool:
        """The tool with exactly this name."""
        return self._tools[name]

    def __repr__(self) -> str:
        return f"<Toolbox of {len(self)} tools>"

    def __getstate__(self) -> tuple[list[Tool], Any]:
        return list(self), self._embed

    def __setstate__(self, state: tuple[list[Tool], Any]) -> None:
        Toolbox.__init__(self, state[0], embed=state[1])

    def resolve(self, asked: str) -> Tool:
        """The tool that a model meant by this name, or UnknownToolError."""
        if not isinstance(asked, str):
            raise UnknownToolError("The call has no tool name.", "")
        return self._tools.get(asked) or self._tools[self._index.resolve(asked)]

    def search(self, query: str, limit: int = 10) -> list[Tool]:
        """The tools that best fit a request in plain words."""
        with self._search_lock:
            if self._search_index is None:
                from toolmend._search import SearchIndex

                self._search_index = SearchIndex(list(self), embed=self._embed)
        return self._search_index.search(query, limit)

    def bind(
        self,
        name: str,
        arguments: Any = None,
        *,
        ending: Ending | None = None,
        drop_undeclared: bool = False,
        null_is_absent: bool | None = None,
        asked: str | None = None,
        reply: str = "",
        source: object = None,
        call_id: str | None = None,
    ) -> BoundCall:
        """Resolve, parse and bind. A refusal is raised, and emitted as coming from `source`."""
        options = ending, drop_undeclared, null_is_absent
        try:
            return self._bind(name, arguments, options, reply, asked)
        except ToolmendError as error:
            if event := self._refusal_event(name, arguments, error):
                event.asked, event.call_id = asked or name, call_id
                event_bus.emit(self if source is None else source, event)
            raise

    def prepare(
        self,
        name: str,
        arguments: Any = None,
        *,
        ending: Ending | None = None,
        drop_undeclared: bool = False,
        null_is_absent: bool | None = None,
    ) -> "ToolCalling":
        """The call as `call` would run it, without running it. A refusal is raised."""
        from toolmend._calling import ToolCalling  # A Pydantic model is slow to build.

        bound = self.bind(
            name,
            arguments,
            ending=ending,
            drop_undeclared=drop_undeclared,
            null_is_absent=null_is_absent,
        )
        return ToolCalling(tool_name=bound.tool.name, arguments=bound.arguments)

    def call(
        self,
        name: str,
        arguments: Any = None,
        *,
        ending: Ending | None = None,
        drop_undeclared: bool = False,
        null_is_absent: bool | None = None,
    ) -> ToolResult:
        """Run one call. Refusals and the tool's exceptions come back as results.

        `ending` is what the provider said of the reply: "complete" or "cut_off".
        `drop_undeclared` drops harmless undeclared arguments instead of refusing the call.
        `null_is_absent` says whether null leaves out an optional argument that can't be null.
        """
        return self._call(name, arguments, (ending, drop_undeclared, null_is_absent))

    async def acall(
        self,
        name: str,
        arguments: Any = None,
        *,
        ending: Ending | None = None,
        drop_undeclared: bool = False,
        null_is_absent: bool | None = None,
    ) -> ToolResult:
        """`call` without blocking the event loop."""
        return await self._acall(name, arguments, (ending, drop_undeclared, null_is_absent))

    def run(
        self,
        reply: str,
        *,
        ending: Ending | None = None,
        drop_undeclared: bool = False,
        null_is_absent: bool | None = None,
    ) -> list[ToolResult]:
        """`call` for each call in a reply's text, in order. If one can't be read, none runs."""
        try:
            calls = _calls_in(reply, ending)
        except ParseError as error:
            return [self._refuse("", reply, error)]
        options = ending, drop_undeclared, null_is_absent
        return [self._call(each.name, each, options, reply) for each in calls]

    async def arun(
        self,
        reply: str,
        *,
        ending: Ending | None = None,
        drop_undeclared: bool = False,
        null_is_absent: bool | None = None,
    ) -> list[ToolResult]:
        """`run` with the calls running concurrently. Results are in the reply's order."""
        try:
            calls = _calls_in(reply, ending)
        except ParseError as error:
            return [await self._arefuse("", reply, error)]
        options = ending, drop_undeclared, null_is_absent
        return await concurrently(self._acall(each.name, each, options, reply) for each in calls)

    def _call(self, name: str, arguments: Any, options: _Options, reply: str = "") -> ToolResult:
        try:
            bound = self._bind(name, arguments, options, reply)
        except ToolmendError as error:
            return self._refuse(name, arguments, error)
        return execute(bound, source=self)

    async def _acall(
        self, name: str, arguments: Any, options: _Options, reply: str = ""
    ) -> ToolResult:
        try:
            bound = self._bind(name, arguments, options, reply)
        except ToolmendError as error:
            return await self._arefuse(name, arguments, error)
        return await aexecute(bound, source=self)

    def _bind(
        self, name: str, arguments: Any, options: _Options, reply: str, asked: str | None = None
    ) -> BoundCall:
        ending, drop_undeclared, null_is_absent = options
        return bind(
            self.resolve(name),
            arguments,
            asked=asked or name,
            ending=ending,
            drop_undeclared=drop_undeclared,
            null_is_absent=null_is_absent,
            reply=reply,
            resolve=self._index.resolve,
        )

    def _refuse(self, asked: str, arguments: Any, error: ToolmendError) -> ToolResult:
        if event := self._refusal_event(asked, arguments, error):
            event_bus.emit(self, event)
        return ToolResult(self._name_meant(asked, error), error=error)

    async def _arefuse(self, asked: str, arguments: Any, error: ToolmendError) -> ToolResult:
        if event := self._refusal_event(asked, arguments, error):
            await event_bus.aemit(self, event)
        return ToolResult(self._name_meant(asked, error), error=error)

    def _name_meant(self, asked: str, error: ToolmendError) -> str:
        unresolved = not asked or isinstance(error, UnknownToolError)
        return asked if unresolved else self.resolve(asked).name

    def _refusal_event(
        self, asked: str, arguments: Any, error: ToolmendError
    ) -> ToolUsageEvent | None:
        unknown = isinstance(error, UnknownToolError)
        event_class = ToolSelectionErrorEvent if unknown else ToolValidateInputErrorEvent
        if not event_bus.listens(event_class):
            return None
        return event_class(
            tool_name=self._name_meant(asked, error),
            tool_args=getattr(arguments, "arguments", arguments) or {},
            asked=asked,
            error=error,
        )


def _calls_in(reply: str, ending: Ending | None) -> "list[FoundCall]":
    from toolmend.parsing.replies import find_calls

    if not isinstance(reply, str):
        raise TypeError(f"A reply is text, not {type(reply).__name__}.")
    try:
        return find_calls(reply, cut_off=is_cut_off(ending))
    except ParseError as error:
        message = f"{error} No call of this reply was run."
        raise ParseError(message, error.kind, error.offset) from None
