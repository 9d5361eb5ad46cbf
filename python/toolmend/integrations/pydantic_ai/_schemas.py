"""What a tool's JSON Schema leaves unsaid about the Pydantic models that it was made from."""

from toolmend._providers import Json


def closed_schema(schema: Json) -> Json:
    """A nested model drops undeclared keys without a word, though its schema allows them.

    Pydantic writes each model as a titled definition, and never combines them with `allOf`.
    """
    definitions = schema.get("$defs")
    if not isinstance(definitions, dict) or "'allOf'" in repr(schema):
        return schema
    closed = {
        name: {"additionalProperties": False, **each}
        for name, each in definitions.items()
        if isinstance(each, dict) and each.keys() >= {"title", "properties"}
    }
    return {**schema, "$defs": definitions | closed}
