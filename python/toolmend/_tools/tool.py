"""A function with the name, description and parameters that a model is shown."""

import pickle
import sys
from collections.abc import Callable, Mapping
from copy import copy
from functools import WRAPPER_ASSIGNMENTS, partial, update_wrapper
from inspect import Parameter, iscoroutinefunction, isroutine
from types import EllipsisType, FunctionType
from typing import (
    Any,
    Concatenate,
    Generic,
    NoReturn,
    ParamSpec,
    Protocol,
    TypedDict,
    TypeVar,
    overload,
)

from pydantic import BaseModel
from typing_extensions import Unpack

from toolmend._bind import ModelContract, SchemaContract, schema_of
from toolmend._lazy import cached_property
from toolmend._schema import sent_parameters
from toolmend._steps import AsyncFunction, Function
from toolmend._tools import foreign, guards, signatures
from toolmend._tools.declarations import (
    Declaration,
    find_declaration,
    find_docstring,
    look_up,
    read_docstring,
)
from toolmend._tools.definitions import WAY_TO_WRAP, read_definition, refuse_unread
from toolmend._tools.injection import Source
from toolmend._wire import Json, omit
from toolmend.errors import ToolDefinitionError

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

Parameters = Json | type[BaseModel]

# With these, `inspect` takes a tool for a function, and sees whether it is async.
_OF_A_FUNCTION = (*WRAPPER_ASSIGNMENTS, "__code__", "__defaults__", "__kwdefaults__", "__globals__")


class ToolOptions(TypedDict, total=False):
    timeout: float | None
    max_output: int | None
    approval: guards.Approval
    read_only: bool
    destructive: bool | None
    max_repeats: int | EllipsisType | None


class Tool:
    """A function with the name, description and parameters that a model is shown.

    Args:
        name: What the model calls it by.
        description: What it does, for the model.
        parameters: A JSON Schema, a Pydantic model, or None if it takes no arguments.
        function: Takes the arguments as keywords. It may be async, or a generator.
        timeout: Seconds after which a call fails. By default the toolbox's.
        max_output: The most characters of a result's `text`. By default the toolbox's.
        approval: Whether calls are held until the program approves them, or a function that
            decides from the dict of a call's arguments, defaults included.
        read_only: Whether it changes nothing, so that its calls may overlap.
        destructive: Whether its acts can't be taken back, which overrules `read_only`. By
            default its name's verb decides.
        max_repeats: How often a reply may repeat itself. By default the toolbox's; None for ever.
    """

    original: Any = None
    """The CrewAI or LangChain tool that this one stands for, if any."""
    namespace = ""
    """If set, a name means this tool only if it spells this part too."""
    timeout: float | None = None
    max_output: int | None = None
    approval: guards.Approval = False
    read_only = False
    max_repeats: int | EllipsisType | None = ...
    _destructive: bool | None = None

    def __init__(
        self,
        name: str,
        description: str,
        parameters: Parameters | None,
        function: Function,
        **options: Unpack[ToolOptions],
    ) -> None:
        if parameters is None:
            parameters = {"type": "object", "properties": {}}
        if not isinstance(parameters, dict) and not foreign.is_model(parameters):
            raise ToolDefinitionError(
                f"The parameters of tool {name!r} must be a JSON Schema dict or a Pydantic model, "
                f"not {type(parameters).__name__}."
            )
        if not callable(function):
            raise ToolDefinitionError(f"The function of tool {name!r} is not callable.")
        self._set_up(name, function, options)
        self.description = description or ""
        self.parameters = parameters
        self.function = function

    def _set_up(self, name: object, function: Any, options: ToolOptions | None) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ToolDefinitionError(f"A tool's name must be text that isn't blank, not {name!r}.")
        self.name = name
        if options:
            guards.check_options(options)
            vars(self).update(options)
            self._destructive = vars(self).pop("destructive", None)
            self.read_only &= not self._destructive
        if type(function) is not FunctionType or hasattr(function, "__wrapped__"):
            self._inherit_guards(function)

    def _inherit_guards(self, function: Any) -> None:
        """Takes on the guards of the tools inside a partial, a decorator or a framework's tool."""
        fixed: Json = {}
        has_unnamed = False
        for inner in foreign.list_layers(function):
            if isinstance(inner, partial):
                fixed = inner.keywords | fixed
                has_unnamed |= bool(inner.args)
            if not isinstance(inner, Tool):
                continue
            if inner.approval is True or (inner.approval and has_unnamed):
                self.approval = True
            elif inner.approval:
                self.approval = partial(
                    guards.is_held_by_either, self.approval, inner.approval, fixed
                )
            self.timeout = self.timeout or inner.timeout
            self.max_output = self.max_output or inner.max_output
            if self.max_repeats is ...:
                self.max_repeats = inner.max_repeats
            if self._destructive is None and not self.read_only:
                self.read_only, self._destructive = inner.read_only, inner.options["destructive"]

    @property
    def options(self) -> ToolOptions:
        """The limits and guards, as keywords that give them to another tool."""
        options: Any = {key: getattr(self, key) for key in ToolOptions.__annotations__}
        options["destructive"] = self.destructive or self._destructive
        return options  # type: ignore[no-any-return]

    @cached_property
    def destructive(self) -> bool:
        """Whether its acts can't be taken back: as declared, or else by its name's verb."""
        if self._destructive is None:
            return not self.read_only and guards.has_destructive_verb(self.name)
        return self._destructive

    def needs_approval(self, arguments: Json) -> bool:
        """Whether a call with these bound arguments, and the defaults, is held for approval."""
        try:
            fields = (self.schema.get("properties") or {}).items()
        except (ToolDefinitionError, ValueError):  # A tool that can't be shown may yet be called.
            fields = ()
        defaults = {k: f["default"] for k, f in fields if isinstance(f, dict) and "default" in f}
        return guards.is_held(self.approval, defaults | arguments)

    @cached_property
    def schema(self) -> Json:
        """The parameters as a JSON Schema. It is shared: never change it."""
        if isinstance(self.parameters, dict):
            return self.parameters
        return schema_of(self.name, self.parameters)

    def build_parameters(self, strict: bool, bounds: bool) -> tuple[Json, bool]:
        """Returns the parameters as providers are sent them, and whether they are strict."""
        return sent_parameters(self.schema, strict=strict, bounds=bounds)

    @cached_property
    def contract(self) -> SchemaContract | ModelContract:
        """What binding checks arguments against."""
        if self.hidden and (both := self.hidden.keys() & self.schema.get("properties", ())):
            raise ToolDefinitionError(
                f"Tool {self.name!r} both injects and declares {min(both)!r}."
            )
        if isinstance(self.parameters, dict):
            return SchemaContract(self.name, self.parameters)
        needed = signatures.find_needed(signatures.list_parameters(self.function))
        return ModelContract(self.name, self.parameters, needed)

    @cached_property
    def injected(self) -> dict[str, bool]:
        """The parameters that come from `context`, each with whether it must."""
        hidden = self.hidden.items()
        return {name: must for name, (source, must) in hidden if source is Source.CONTEXT}

    @cached_property
    def id_parameters(self) -> tuple[str, ...]:
        """The keywords under which `function` takes the call's id."""
        return tuple(name for name in self.hidden if name not in self.injected)

    @cached_property
    def hidden(self) -> signatures.Hidden:
        """The keywords that a model may not send: those injected, and those for the call's id."""
        if self.original is not None:
            return foreign.find_hidden(self.original)
        return signatures.find_hidden(self.function)

    @cached_property
    def async_function(self) -> AsyncFunction | None:
        """What async callers await. With None, they run `function` in a thread."""
        return self.function if iscoroutinefunction(self.function) else None

    @cached_property
    def abandoned(self) -> set[Any]:
        """The calls that timed out or were cancelled, and still run in their threads."""
        return set()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    def __getstate__(self) -> Json:
        return omit(vars(self), "contract", "abandoned")


class _Named(Protocol):
    @property
    def name(self) -> str: ...


ToolLike = Tool | Function | Mapping[str, Any] | _Named


class FunctionTool(Tool, Generic[P, R]):
    """A tool described by its function's signature and docstring, which are read on first use."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None = None,
        description: str | None = None,
        options: ToolOptions | None = None,
    ) -> None:
        named = signatures.find_named(function)
        if name is None:
            name = getattr(named, "__name__", type(named).__name__)
        if type(named) is not FunctionType:
            _check_callable(name, function)
        self._set_up(name, function, options)
        self.__wrapped__ = function
        self._description = description

    @cached_property
    def _declaration(self) -> Declaration:
        return find_declaration(self.name, self.__wrapped__)

    @cached_property
    def function(self) -> Function:  # type: ignore[override]
        return signatures.take_by_keywords(self.__wrapped__)

    @cached_property
    def description(self) -> str:  # type: ignore[override]
        return self._description or read_docstring(find_docstring(self.__wrapped__))[0]

    @property
    def parameters(self) -> Parameters:  # type: ignore[override]
        return self._declaration.model

    @property
    def schema(self) -> Json:
        return self._declaration.schema

    def build_parameters(self, strict: bool, bounds: bool) -> tuple[Json, bool]:
        """Works them out once for a declaration. Each caller gets a copy of its own."""
        sent = self._declaration.sent
        if (key := (strict, bounds)) not in sent:
            sent[key] = pickle.dumps(super().build_parameters(strict, bounds))
        return pickle.loads(sent[key])  # type: ignore[no-any-return]  # the quickest deep copy

    @cached_property
    def contract(self) -> ModelContract:
        return self._declaration.contract

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.__wrapped__(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> "FunctionTool[P, R]": ...
    @overload
    def __get__(
        self: "FunctionTool[Concatenate[Any, Q], R]", instance: object, owner: type | None = None
    ) -> "FunctionTool[Q, R]": ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """`@tool` on a method gives each instance a tool of its own."""
        function = self.__wrapped__
        if instance is None or not signatures.is_method(function):
            return self
        return _decorate(
            function.__get__(instance, owner), self.name, self._description, self.options
        )

    def __reduce__(self) -> Any:
        # Pickle finds a function by its name, which `@tool` has handed to a tool.
        function: Any = self.__wrapped__
        path = getattr(function, "__qualname__", "")
        holder = look_up(sys.modules.get(getattr(function, "__module__", "")), path.split("."))
        if holder is self:
            return path
        if isinstance(holder, FunctionTool) and holder.__wrapped__ is function:
            function = holder
        return _decorate, (function, self.name, self._description, self.options)


class ForeignTool(Tool):
    """A CrewAI- or LangChain-shaped tool, run through its own entry point."""

    def __init__(self, original: Any) -> None:
        # A framework's tool that stands for one of ours says what that one declares.
        acts: Any = getattr(foreign.unwrap_tool(original), "toolmend_acts", None)
        self._set_up(original.name, original, acts if type(acts) is dict else None)  # type: ignore[arg-type]
        self.description = getattr(original, "description", None) or ""
        self.original = original

    @cached_property
    def function(self) -> Function:  # type: ignore[override]
        return self._entry_points[0]

    @cached_property
    def async_function(self) -> AsyncFunction | None:
        return self._entry_points[1]

    @staticmethod
    def configured(tool: Tool, config: Json) -> Tool:
        """Copies a tool that has an `original`, so that it passes `config` on if it takes one."""
        twin = copy(tool)
        twin.abandoned = tool.abandoned
        twin.function, twin.async_function = foreign.make_entry_points(
            tool.original, tool.id_parameters, config
        )
        return twin

    @cached_property
    def _entry_points(self) -> foreign.EntryPoints:
        return foreign.make_entry_points(self.original, self.id_parameters)

    @cached_property
    def parameters(self) -> Parameters:  # type: ignore[override]
        return foreign.find_parameters(self.original)

    def __getstate__(self) -> Json:
        """Leaves out the entry points, which are closures, and the model, which has no name."""
        return omit(
            super().__getstate__(), "function", "async_function", "_entry_points", "parameters"
        )


def check_limits(timeout: Any, max_output: Any) -> tuple[float | None, int | None]:
    """Returns the two limits. Raises ToolDefinitionError if either is no limit."""
    guards.check_options({"timeout": timeout, "max_output": max_output})
    return timeout, max_output


def _check_callable(name: str, function: Function) -> None:
    """Refuses a callable object that takes whatever it is given.

    It is some framework's tool, which declares its parameters elsewhere than in its signature.
    """
    *_, target = signatures.walk_layers(function)
    if isroutine(target) or isinstance(target, type):
        return
    kinds = {each.kind for each in signatures.list_parameters(target)}
    if Parameter.VAR_POSITIONAL in kinds or kinds == {Parameter.VAR_KEYWORD}:
        refuse_unread(name, f"{type(target).__name__}.__call__")


def _decorate(function: Callable[P, R], *labels_and_options: Any) -> FunctionTool[P, R]:
    """Makes a tool that other libraries can take for the function itself."""
    decorated = FunctionTool(function, *labels_and_options)
    update_wrapper(decorated, function, _OF_A_FUNCTION, updated=())
    vars(decorated).setdefault("__name__", decorated.name)
    return decorated


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[ToolOptions],
) -> FunctionTool[P, R]: ...
@overload
def tool(
    function: _Named,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[ToolOptions],
) -> Tool: ...
@overload
def tool(
    name: str | None = None, *, description: str | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[ToolOptions],
) -> Any:
    """Makes a `Tool` of a function, which can still be called as before.

    Write `@tool`, `@tool("name")` or `@tool(timeout=5)`. Given a tool, it makes a changed copy.

    Args:
        name: By default the function's.
        description: By default its docstring.
        options: Limits and guards, as for `Tool`.
    """
    if isinstance(function, Tool) or foreign.is_foreign(function):
        old = as_tool(function)
        labels = name or old.name, description or old.description
        kept = old.options
        if options.get("read_only"):
            del kept["destructive"]
        if isinstance(old, FunctionTool):
            return _decorate(old.__wrapped__, *labels, kept | options)
        changed = Tool(*labels, old.parameters, old.function, **(kept | options))
        changed.original, changed.async_function = old.original, old.async_function
        changed.hidden, changed.namespace = old.hidden, "" if name else old.namespace
        return changed
    if callable(function):
        return _decorate(function, name, description, options)
    if not isinstance(function, str | None):
        raise ToolDefinitionError(
            f"@tool takes a function or a name, not {type(function).__name__}. {WAY_TO_WRAP}"
        )
    return lambda decorated: tool(
        decorated, name=function or name, description=description, **options
    )


def _defined_only(name: str, /, **_: object) -> NoReturn:
    raise ToolDefinitionError(f"Tool {name!r} is only a definition: it has no function to run.")


def as_tool(candidate: Any) -> Tool:
    """Makes a `Tool` of a tool, a CrewAI- or LangChain-shaped tool, a function or a definition."""
    if isinstance(candidate, Tool):
        return candidate
    if type(candidate) is FunctionType and not hasattr(candidate, "name"):
        return FunctionTool(candidate)
    if isinstance(candidate, Mapping):
        if (function := read_definition(candidate)) is None:
            raise ToolDefinitionError(
                f"{candidate['type']!r} is a provider's own tool: send it beside the toolbox's."
            )
        name = function["name"]
        schema = getattr(candidate, "original_schema", function.get("parameters"))
        return Tool(name, function.get("description", ""), schema, partial(_defined_only, name))
    if foreign.is_foreign(candidate):
        return ForeignTool(candidate)
    if isinstance(candidate, type):
        raise ToolDefinitionError(f"{candidate.__name__} is a class: pass an instance of it.")
    if callable(candidate):
        labels = (getattr(candidate, each, None) for each in ("name", "description"))
        name, description = (text if isinstance(text, str) else None for text in labels)
        return FunctionTool(candidate, name, description)
    raise ToolDefinitionError(
        "A tool is a function, a definition, or an object with `name` and `invoke` or `run`, "
        f"not {type(candidate).__name__}. {WAY_TO_WRAP}"
    )
