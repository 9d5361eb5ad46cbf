"""A catalogue of tools, and the whole way from what a model wrote to a result."""

import asyncio
import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from toolmend.errors import ParseError, ToolDefinitionError, ToolmendError, UnknownToolError
from toolmend.events import (
    ToolSelectionErrorEvent,
    ToolUsageEvent,
    ToolValidateInputErrorEvent,
    event_bus,
)
from toolmend.names import NameIndex
from toolmend.parsing.calling import ToolCalling
from toolmend.tools.binding import BoundCall, Ending, bind, is_cut_off
from toolmend.tools.execution import ToolResult, aexecute, execute
from toolmend.tools.tool import Tool, as_tool

if TYPE_CHECKING:
    from toolmend.embeddings import Embed
    from toolmend.parsing.replies import FoundCall
    from toolmend.tools.search import SearchIndex


class Toolbox:
    """An immutable catalogue of `Tool`s, plain functions, or CrewAI- and LangChain-shaped tools.

    `embed` turns a list of texts into vectors, and makes `search` hybrid.
    The `options` of the methods are those of `toolmend.tools.binding.bind`.
    """

    def __init__(self, tools: Iterable[Any], *, embed: "Embed | None" = None) -> None:
        self._tools: dict[str, Tool] = {}
        for tool in map(as_tool, tools):
            if tool.name in self._tools:
                raise ToolDefinitionError(f"Two tools are named {tool.name!r}.")
            self._tools[tool.name] = tool
        self._names = tuple(self._tools)
        self._index = NameIndex(self._names)
        self._embed = embed
        self._search_index: SearchIndex[Tool] | None = None
        self._search_lock = threading.Lock()

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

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
                from toolmend.tools.search import SearchIndex

                self._search_index = SearchIndex(list(self), embed=self._embed)
        return self._search_index.search(query, limit)

    def bind(
        self,
        name: str,
        arguments: Any = None,
        *,
        source: object = None,
        call_id: str | None = None,
        **options: Any,
    ) -> BoundCall:
        """Resolve, parse and bind. A refusal is raised, and emitted as coming from `source`."""
        try:
            return self._bind(name, arguments, options)
        except ToolmendError as error:
            if event := self._refusal_event(name, arguments, error):
                event.asked, event.call_id = options.get("asked") or name, call_id
                event_bus.emit(self if source is None else source, event)
            raise

    def prepare(self, name: str, arguments: Any = None, **options: Any) -> ToolCalling:
        """The call as it would run, without running it. A refusal is raised."""
        bound = self.bind(name, arguments, **options)
        return ToolCalling(tool_name=bound.tool.name, arguments=bound.arguments)

    def call(self, name: str, arguments: Any = None, **options: Any) -> ToolResult:
        """Run one call. Refusals and the tool's exceptions come back as results."""
        try:
            bound = self._bind(name, arguments, options)
        except ToolmendError as error:
            return self._refuse(name, arguments, error)
        return execute(bound, source=self)

    async def acall(self, name: str, arguments: Any = None, **options: Any) -> ToolResult:
        """`call` without blocking the event loop."""
        try:
            bound = self._bind(name, arguments, options)
        except ToolmendError as error:
            return await self._arefuse(name, arguments, error)
        return await aexecute(bound, source=self)

    def run(self, reply: str, *, ending: Ending | None = None, **options: Any) -> list[ToolResult]:
        """Run the calls in a reply's text, in order. If one can't be read, none runs."""
        try:
            calls = _calls_in(reply, ending)
        except ParseError as error:
            return [self._refuse("", reply, error)]
        return [self.call(each.name, each, reply=reply, ending=ending, **options) for each in calls]

    async def arun(
        self, reply: str, *, ending: Ending | None = None, **options: Any
    ) -> list[ToolResult]:
        """`run` with the calls running concurrently. Results are in the reply's order."""
        try:
            calls = _calls_in(reply, ending)
        except ParseError as error:
            return [await self._arefuse("", reply, error)]
        return await asyncio.gather(
            *(self.acall(each.name, each, reply=reply, ending=ending, **options) for each in calls)
        )

    def _bind(self, name: str, arguments: Any, options: dict[str, Any]) -> BoundCall:
        tool = self.resolve(name)
        if not options:
            return bind(tool, arguments, asked=name, resolve=self._index.resolve)
        return bind(tool, arguments, **{"asked": name, "resolve": self._index.resolve, **options})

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
