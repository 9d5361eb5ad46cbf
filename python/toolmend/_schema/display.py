"""A tool's description and schema as a model is shown them."""

from toolmend._schema.options import Schema

_DESCRIPTION_MARKER = "Tool Description:"


def plain_description(description: str) -> str:
    """Without the name and arguments that CrewAI puts before a tool's own description."""
    return description.split(_DESCRIPTION_MARKER, 1)[-1].strip()


def plain_parameters(schema: Schema) -> Schema:
    """Without the title and description of the parameters' model, which say nothing new."""
    own = {key: value for key, value in schema.items() if key not in ("title", "description")}
    return {"type": "object", "properties": {}, **own}
