"""The tools that a request offers or hides, with the types that their schemas were made from."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from pydantic_ai import (
    CombinedToolset,
    FunctionToolset,
    PrefixedToolset,
    RenamedToolset,
    RunContext,
    ToolAnnotations,
    ToolDefinition,
    WrapperToolset,
)
from pydantic_core import SchemaValidator

from toolmend._bind import Problem, SchemaContract, Unfit
from toolmend._lazy import cached_property
from toolmend._tools import Tool
from toolmend._wire import Json
from toolmend.integrations._mending import Declared, RereadContract, read_guards


class TypedTool(Tool):
    """A tool that has pydantic-ai's validator of its arguments, beside its schema."""

    def __init__(self, *details: Any, validator: Any = None, **options: Any) -> None:
        super().__init__(*details, **options)
        self._validator = validator

    @cached_property
    def contract(self) -> Any:
        shown, validator = SchemaContract(self.name, self.schema), self._validator
        for wrapped in ("validator", "_schema_validator"):  # by pydantic-ai, and for plugins
            validator = getattr(validator, wrapped, validator)
        if isinstance(validator, SchemaValidator) and shown.shape.fields:
            typed = TypedContract(self.name, validator, shown)
            # They differ if the tool has only a schema, or `prepare` has changed its parameters.
            if typed.shape.fields.keys() == shown.shape.fields.keys():
                return typed
        return shown


class TypedContract(RereadContract):
    """Checks by the schema that the model was shown, and by the types behind it.

    Only those tell what Pydantic would guess or lose: a date from a number, a nested model's
    undeclared key, two keys that become one, or a number's last digits.
    """

    def __init__(self, name: str, validator: SchemaValidator, shown: SchemaContract) -> None:
        class Arguments:
            @staticmethod
            def __get_pydantic_core_schema__(*_: Any) -> Any:
                return validator.__reduce__()[1][0]

        super().__init__(name, Arguments)
        self._validator, self._shown = validator, shown

    def keywords(self, arguments: Json, misfits: Sequence[Any], is_large: bool) -> Json:
        try:
            super().keywords(arguments, misfits, is_large)
        except Unfit:
            # What Pydantic itself rejects is for pydantic-ai, which has the validators' context.
            if misfits or self._is_accepted(arguments):
                raise
        return self._shown.keywords(arguments, misfits, is_large)

    def reread(self, arguments: Any) -> Any:
        if isinstance(arguments, str):
            return self._validator.validate_json(arguments)
        return self._validator.validate_python(arguments)

    def find_misreading(self, arguments: Any, meant: Any) -> Problem | None:
        return super().find_misreading(self.choose_form(arguments), meant)

    def choose_form(self, arguments: Json) -> Json | str:
        """Returns the arguments as text or as a dict, whichever Pydantic reads as they are meant.

        As text, "007" stays a path for `int | Path`. In a dict, "a" stays a text for `Path | str`.
        """
        text = json.dumps(arguments)
        with suppress(Unfit):
            is_misread = super().find_misreading(text, self.validate(arguments, (), False))
            if is_misread and self._is_accepted(arguments):
                return arguments
        return text

    def _is_accepted(self, arguments: Json) -> bool:
        try:
            return self._validator.isinstance_python(arguments)
        except Exception:
            return False


def declare_tool(definition: ToolDefinition, tool: Any) -> Declared:
    """Returns what is declared by a definition, and by the `ToolsetTool` that has it, if known."""
    hints = definition.annotations or ToolAnnotations()
    validator, function = tool and tool.args_validator, None
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    with suppress(AttributeError):
        function = tool.call_func.__self__.function
    guards = read_guards(function, hints.read_only, hints.destructive)
    return Declared(definition.parameters_json_schema, guards | {"validator": validator})


async def list_known_names(toolset: Any, ctx: RunContext[Any]) -> Iterable[str]:
    """Returns the names of a toolset's tools, also of those that a filter or `prepare` hides."""
    match toolset:
        case FunctionToolset():
            return toolset.tools
        case CombinedToolset():
            return [name for each in toolset.toolsets for name in await list_known_names(each, ctx)]
        case WrapperToolset():
            names = await list_known_names(toolset.wrapped, ctx)
            if isinstance(toolset, PrefixedToolset):
                return [f"{toolset.prefix}_{name}" for name in names]
            if isinstance(toolset, RenamedToolset):
                return [*toolset.name_map, *names]
            return names
    return await toolset.get_tools(ctx)  # type: ignore[no-any-return]
