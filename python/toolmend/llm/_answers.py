"""Asking for an answer of a given type."""

import json
import re
from functools import cache, lru_cache
from typing import Any, Literal, TypedDict, get_origin

from toolmend._bind import schema_of
from toolmend._schema import sent_parameters
from toolmend._tools import Catalogue
from toolmend._wire import Json
from toolmend.errors import StructuredOutputError
from toolmend.llm._offer import SchemaMode
from toolmend.names import sanitize_tool_name
from toolmend.structured import validate_structured_output

_STARTS_AS_JSON = re.compile(r"\s*(?:```\w*)?[\s\[]*[{\"']")


class JsonResponseFormat(TypedDict):
    """The provider's JSON mode: any object, returned as text."""

    type: Literal["json_object"]


class AnswerType:
    """A `response_model`: how it is asked for, and how it is read."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.name = getattr(model, "__name__", "answer")
        self.schema = schema_of(self.name, model)
        self.write_format = cache(self._write_format)
        self.instruction = (
            "Give your final answer as JSON alone, matching this JSON Schema:\n"
            + json.dumps(self.schema, ensure_ascii=False)
        )

    def read(self, text: str, is_whole: bool = False) -> Any:
        """Returns the value in a reply, or raises StructuredOutputError."""
        return validate_structured_output(text, self.model, ending="complete" if is_whole else None)

    def is_answer(self, text: str, catalogue: Catalogue) -> bool:
        """Whether a text is an answer, even if it looks like a call.

        Only bare JSON can be: a call's arguments often fit the type too, but tags or a name stand
        before them. And any object fits a model whose fields all default.
        """
        from toolmend.parsing.replies import find_marked_calls, split_reasoning  # slow to load

        if not _STARTS_AS_JSON.match(split_reasoning(text)[0]):
            return False
        if find_marked_calls(text, lambda name: catalogue.find(name) is not None) != []:
            return False
        try:
            return bool(getattr(self.read(text), "model_fields_set", True))
        except StructuredOutputError:
            return False

    def _write_format(self, mode: SchemaMode) -> Json | None:
        """Returns the `response_format` to send. Providers take none but an object's."""
        if self.schema.get("type") != "object" and "$ref" not in self.schema:
            return None
        schema, is_strict = sent_parameters(self.schema, **mode._asdict())
        if description := self.schema.get("description"):
            schema["description"] = description
        shape = {"name": sanitize_tool_name(self.name), "strict": is_strict, "schema": schema}
        return {"type": "json_schema", "json_schema": shape}


def make_answer_type(model: Any) -> AnswerType | None:
    """Converts a type, and a class only once. Other types may be equal and yet differ."""
    if model is None:
        return None
    is_class = isinstance(model, type) and get_origin(model) is None
    return _convert_class(model) if is_class else AnswerType(model)


_convert_class = lru_cache(maxsize=64)(AnswerType)
