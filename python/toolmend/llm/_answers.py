"""Asking for an answer of a given type."""

import json
import re
from functools import lru_cache
from typing import Any, Literal, TypedDict

from toolmend._bind import schema_of
from toolmend._schema import sent_parameters
from toolmend._tools import Catalogue
from toolmend._wire import Json
from toolmend.errors import StructuredOutputError
from toolmend.names import sanitize_tool_name
from toolmend.structured import validate_structured_output

_STARTS_AS_JSON = re.compile(r"\s*(?:```\w*)?[\s\[]*[{\"']")


class JsonResponseFormat(TypedDict):
    """The provider's JSON mode: any object, returned as text."""

    type: Literal["json_object"]


class AnswerType:
    """A `response_model`, and how it is asked for.

    Attributes:
        instruction: The words that ask for it.
        format: The `response_format` that does, if any: providers take none but an object's.
    """

    format: Json | None = None

    def __init__(self, model: Any, strict: bool, bounds: bool) -> None:
        self.model = model
        name = getattr(model, "__name__", "answer")
        schema = schema_of(name, model)
        self.instruction = (
            "Give your final answer as JSON alone, matching this JSON Schema:\n"
            + json.dumps(schema, ensure_ascii=False)
        )
        if schema.get("type") == "object" or "$ref" in schema:
            sent, is_strict = sent_parameters(schema, strict=strict, bounds=bounds)
            if description := schema.get("description"):
                sent["description"] = description
            shape = {"name": sanitize_tool_name(name), "strict": is_strict, "schema": sent}
            self.format = {"type": "json_schema", "json_schema": shape}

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
            return bool(
                getattr(validate_structured_output(text, self.model), "model_fields_set", True)
            )
        except StructuredOutputError:
            return False


convert_class = lru_cache(maxsize=64)(AnswerType)
"""Converts a class only once. Other types may be equal and yet differ."""
