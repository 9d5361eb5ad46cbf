"""Asking for an answer of a given type."""

import json
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, Literal, TypedDict, get_origin

from toolmend._bind import Ending, schema_of
from toolmend._providers import Json, text_of
from toolmend._schema import NotStrictError, portable_schema, strict_schema
from toolmend.errors import StructuredOutputError
from toolmend.llm._sent_tools import SchemaMode
from toolmend.names import sanitize_tool_name
from toolmend.structured import validate_structured_output


class JsonResponseFormat(TypedDict):
    """The provider's JSON mode: any object, returned as text."""

    type: Literal["json_object"]


class AnswerType:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.name = getattr(model, "__name__", "answer")
        self.schema = schema_of(self.name, model)
        self._formats: dict[SchemaMode, Json | None] = {}

    def read(self, text: str, ending: Ending | None = None) -> Any:
        return validate_structured_output(text, self.model, ending=ending)

    def is_in(self, text: str) -> bool:
        """Whether the text is an answer. Any object fits a model whose fields all default."""
        try:
            return bool(getattr(self.read(text), "model_fields_set", True))
        except StructuredOutputError:
            return False

    def native_format(self, mode: SchemaMode) -> Json | None:
        """The `response_format` to send. Providers take none but an object's."""
        if mode not in self._formats:
            self._formats[mode] = self._format(mode)
        return self._formats[mode]

    def _format(self, mode: SchemaMode) -> Json | None:
        shape: Json = {"name": sanitize_tool_name(self.name), "strict": False}
        if mode.strict and self.schema:  # An empty schema takes anything.
            with suppress(NotStrictError):
                shape |= {"schema": strict_schema(self.schema, bounds=mode.bounds), "strict": True}
        if not shape["strict"]:
            shape["schema"] = portable_schema(self.schema)
        is_object = shape["strict"] or self.schema.get("type") == "object"
        return {"type": "json_schema", "json_schema": shape} if is_object else None

    @cached_property
    def instruction(self) -> str:
        schema = json.dumps(self.schema, ensure_ascii=False)
        return f"Give your final answer as JSON alone, matching this JSON Schema:\n{schema}"

    def described_in(self, messages: list[Json]) -> list[Json]:
        """The messages with the schema in the system prompt, where templates allow only one."""
        first, *rest = messages
        if first.get("role") not in ("system", "developer"):
            return [{"role": "system", "content": self.instruction}, *messages]
        return [{**first, "content": f"{text_of(first)}\n\n{self.instruction}"}, *rest]


def answer_type_of(model: Any) -> AnswerType | None:
    """A class is converted only once. Other types may be unhashable, or equal and yet differ."""
    if model is None:
        return None
    is_class = isinstance(model, type) and get_origin(model) is None
    return _of_class(model) if is_class else AnswerType(model)


_of_class = lru_cache(maxsize=64)(AnswerType)
