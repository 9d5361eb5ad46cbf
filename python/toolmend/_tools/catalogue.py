"""An immutable set of tools, which alone decides which of them a name means."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import lru_cache
from itertools import chain
from operator import is_
from typing import TYPE_CHECKING, Any, TypeVar

from toolmend._schema import plain_description
from toolmend._tools.definitions import list_definitions
from toolmend._tools.names import ToolNames
from toolmend._tools.search_tool import DEFAULT_FOUND, describe_found, make_search_tools
from toolmend._tools.tool import Tool, ToolLike, as_tool
from toolmend._wire import Json, ProviderShape
from toolmend.errors import ToolDefinitionError, UnknownToolError
from toolmend.names import fold

if TYPE_CHECKING:
    from toolmend.embeddings import Embed

T = TypeVar("T")


class Catalogue:
    """Tools by their names.

    Args:
        tools: What a `Toolbox` takes.
        embed: As for a `Toolbox`.
        reserved: Names of tools that are absent. They are refused, never taken for a neighbour.
        shown_as: For a host that sends definitions itself: its names, each with the tool's own.
    """

    search_tool: Tool | None = None
    call_tool: Tool | None = None
    """In a searchable view, the tool whose calls wrap those of the others."""
    pinned: tuple[Tool, ...] = ()

    def __init__(
        self,
        tools: Iterable[ToolLike],
        *,
        embed: "Embed | None" = None,
        reserved: Iterable[str] = (),
        shown_as: Mapping[str, str] | None = None,
    ) -> None:
        self.tools: dict[str, Tool] = {}
        for tool in map(as_tool, chain.from_iterable(map(list_definitions, tools))):
            if tool.name in self.tools:
                raise ToolDefinitionError(f"Two tools are named {tool.name!r}.")
            self.tools[tool.name] = tool
        names = tuple(dict.fromkeys([*self.tools, *reserved]))
        self.names = ToolNames(self.tools, names, shown_as, embed)
        self._described: dict[tuple[str, bool, bool], Json] = {}
        """Shared with the views, unlike `_functions`."""
        self._own: dict[str, Tool] = {}
        self._functions: dict[tuple[str, bool, bool], list[Json]] = {}

    def __iter__(self) -> Iterator[Tool]:
        return iter(self.tools.values())

    @property
    def offered(self) -> list[Tool]:
        """The tools that a model is shown."""
        return [*self._own.values(), *self.pinned] if self._own else list(self)

    def select(self, tools: Iterable[Tool]) -> "Catalogue":
        """Returns a view of some of these tools, in the catalogue's order."""
        view, positions = self._copy(), self.names.positions
        view.tools = {t.name: t for t in sorted(tools, key=lambda tool: positions[tool.name])}
        if self._own:
            return view.make_searchable(t for t in self.pinned if t.name in view.tools)
        return view

    def make_searchable(self, pinned: Iterable[Tool]) -> "Catalogue":
        """Returns a view that offers a search, a tool that calls what it finds, and `pinned`."""
        view, names = self._copy(), self.names
        own = make_search_tools(
            view._answer_search, lambda name: name in names.positions or name in names.registered
        )
        view.search_tool, view.call_tool = own
        view._own, view.pinned = {tool.name: tool for tool in own}, tuple(dict.fromkeys(pinned))
        return view

    def get(self, name: str) -> Tool | None:
        """Returns the tool that is registered, or sent to providers, under exactly this name."""
        if tool := self.tools.get(name) or self._own.get(name):
            return tool
        return self.tools.get(self.names.registered.get(name, name))

    def find(self, asked: str) -> Tool | None:
        """Returns the tool that a model meant by this name, if there is one."""
        if tool := self.get(asked):
            return tool
        if self._own:
            bare = fold(asked.removeprefix("functions."))
            if tool := next((t for t in self._own.values() if fold(t.name) == bare), None):
                return tool
        return self.names.find_tool(asked, self.tools)

    def resolve(self, asked: Any, *, exactly: bool = False, namespace: str | None = None) -> Tool:
        """Returns the tool that a model meant, or raises UnknownToolError.

        A `namespace` is part of the name, so that another group's `delete` is never ours.
        """
        if not (isinstance(asked, str) and asked):
            raise UnknownToolError("The call has no tool name.", "")
        if namespace not in (None, "", "functions", asked):
            tool = self.find(asked := f"{namespace}__{asked}")
            tool = tool if tool and fold(tool.name) == fold(asked) else None
        else:
            tool = self.get(asked) if exactly else self.find(asked)
        if tool is None:
            raise self.names.make_refusal(asked, self.tools)
        return tool

    def resolve_name(self, asked: str) -> str:
        """Returns the registered name of `resolve`'s tool."""
        return self.resolve(asked).name

    def get_sent_name(self, tool: Tool) -> str:
        """Returns the name under which providers are shown one of these tools."""
        return self.names.sent.get(tool.name, tool.name)

    def search(self, query: str, limit: int) -> list[Tool]:
        """Returns at most `limit` tools that fit a request in plain words, the best first."""
        among = None if self.tools is self.names.tools else self.tools
        return self.names.load_search_index().search(query, limit, among=among)

    def describe(self, tool: Tool, *, strict: bool, bounds: bool = True) -> Json:
        """Returns a tool's `name`, `description`, `parameters` and `strict`. It is shared."""
        known = self._described
        if (key := (tool.name, strict, bounds)) not in known:
            known[key] = self._write_function(tool, tool.build_parameters(strict, bounds))
        return known[key]

    def define_tools(
        self, shape: ProviderShape, strict: bool = False, bounds: bool = True
    ) -> list[Json]:
        """Returns a request's `tools`, with the parameters that suit the shape."""
        if (key := (shape.name, strict, bounds)) not in self._functions:
            tools = self.offered
            if built := shape.build_parameters([tool.schema for tool in tools], strict):
                self._functions[key] = list(map(self._write_function, tools, built))
            else:
                self._functions[key] = [
                    self.describe(t, strict=strict, bounds=bounds) for t in tools
                ]
        return shape.define_tools(self._functions[key])

    def _write_function(self, tool: Tool, built: tuple[Json, bool]) -> Json:
        parameters, is_strict = built
        name, description = self.get_sent_name(tool), plain_description(tool.description)
        function = {"name": name, "description": description, "parameters": parameters}
        return function | {"strict": True} if is_strict else function

    def _copy(self) -> "Catalogue":
        """`copy.copy` would take longer than all the rest of making a view."""
        view = object.__new__(Catalogue)
        view.__dict__ = {**self.__dict__, "_functions": {}}
        return view

    def _answer_search(self, query: str, limit: int = DEFAULT_FOUND) -> str:
        return describe_found(self.search(query, limit))


@lru_cache(maxsize=64)
def _find_place(*key: Any) -> list[Any]:
    """Returns where `keep_built` keeps the last thing that it built under a rough key."""
    return [None, (), None]


def keep_built(
    build: Callable[[Any, list[Any]], T], labels: Sequence[Any], declared: list[Any]
) -> T:
    """Returns `build(labels, declared)`, kept from an earlier request if both are the same.

    A declaration that is a dict is the same while it is equal, and any other while it is the same
    object. This is the one cache of what is made from a host's tools.
    """
    last = declared[-1] if declared else None
    place = _find_place(build, len(declared), *labels[-1:], isinstance(last, dict) or id(last))
    kept_labels, kept, built = place
    is_same = all(map(is_, kept, declared)) or all(map(_is_same, kept, declared))
    if not (is_same and kept_labels == labels):
        # Programs edit a schema in place between requests.
        declared = [deepcopy(each) if isinstance(each, dict) else each for each in declared]
        built = build(labels, declared)
        place[:] = labels, declared, built
    return built  # type: ignore[no-any-return]


def share_catalogue(functions: Mapping[str, Json], reserved: Iterable[str]) -> Catalogue:
    """Returns the kept catalogue of the definitions that a host shows, by their names."""
    return keep_built(_build_shown, [(*functions, *reserved)], list(functions.values()))


def _build_shown(labels: Sequence[Any], functions: list[Json]) -> Catalogue:
    shown_as = {each["name"]: each["name"] for each in functions}
    return Catalogue(functions, reserved=labels[0], shown_as=shown_as)


def _is_same(kept: Any, given: Any) -> bool:
    return kept is given or (isinstance(kept, dict) and kept == given)
