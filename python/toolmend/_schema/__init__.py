"""What is sent: a tool's JSON Schema, rewritten for a provider."""

from toolmend._schema.dialects import standardize_schema
from toolmend._schema.keywords import KINDS, copy_data
from toolmend._schema.options import COMBINING_KEYWORDS, Expander, Option
from toolmend._schema.parameters import (
    build_anthropic_parameters,
    build_ollama_parameters,
    plain_description,
    plain_parameters,
    sent_parameters,
)
from toolmend._schema.references import Schema
from toolmend._schema.strict import NotStrictError, strict_schema

__all__ = [
    "COMBINING_KEYWORDS",
    "KINDS",
    "Expander",
    "NotStrictError",
    "Option",
    "Schema",
    "build_anthropic_parameters",
    "build_ollama_parameters",
    "copy_data",
    "plain_description",
    "plain_parameters",
    "sent_parameters",
    "standardize_schema",
    "strict_schema",
]
