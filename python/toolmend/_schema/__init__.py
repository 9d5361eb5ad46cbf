"""What is sent: a tool's JSON Schema, rewritten for a provider."""

from toolmend._schema.dialects import standardize_schema
from toolmend._schema.keywords import KINDS
from toolmend._schema.parameters import (
    build_anthropic_parameters,
    build_ollama_parameters,
    plain_description,
    plain_parameters,
    sent_parameters,
)
from toolmend._schema.portable import portable_schema
from toolmend._schema.references import References, Schema
from toolmend._schema.strict import NotStrictError, strict_schema

__all__ = [
    "KINDS",
    "NotStrictError",
    "References",
    "Schema",
    "build_anthropic_parameters",
    "build_ollama_parameters",
    "plain_description",
    "plain_parameters",
    "portable_schema",
    "sent_parameters",
    "standardize_schema",
    "strict_schema",
]
