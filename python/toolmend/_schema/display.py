"""A tool's description and schema as a model is shown them."""

from contextlib import suppress

from toolmend._schema.merging import single_object
from toolmend._schema.portable import portable_schema
from toolmend._schema.references import Schema
from toolmend._schema.strict import NotStrictError, strict_schema

_DESCRIPTION_MARKER = "Tool Description:"


def plain_description(description: str) -> str:
    """Without the name and arguments that CrewAI puts before a tool's own description."""
    return description.split(_DESCRIPTION_MARKER, 1)[-1].strip()


def plain_parameters(schema: Schema) -> Schema:
    """Without the title and description of the parameters' model, which say nothing new."""
    own = {key: value for key, value in schema.items() if key not in ("title", "description")}
    return {"type": "object", "properties": {}, **own}


def sent_parameters(schema: Schema, *, strict: bool, bounds: bool = True) -> tuple[Schema, bool]:
    """The parameters to send to a provider, as a copy, and whether they are strict.

    With `strict`, they are strict if strict mode can express them. `bounds=False` moves patterns,
    formats and bounds into the descriptions, as OpenAI's fine-tuned models need in strict mode.
    Raises ToolDefinitionError for a schema that is nested too deeply.
    """
    if strict:
        with suppress(NotStrictError):
            return plain_parameters(strict_schema(schema, bounds=bounds)), True
    return single_object(plain_parameters(portable_schema(schema))), False
