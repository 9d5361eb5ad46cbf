"""What is sent: a tool's JSON Schema, rewritten for a provider."""

from toolmend._schema.display import plain_description, plain_parameters, sent_parameters
from toolmend._schema.portable import portable_schema
from toolmend._schema.strict import NotStrictError, Schema, strict_schema

__all__ = [
    "NotStrictError",
    "Schema",
    "plain_description",
    "plain_parameters",
    "portable_schema",
    "sent_parameters",
    "strict_schema",
]
