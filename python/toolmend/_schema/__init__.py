"""Schemas: binding values to them, and converting them for providers."""

from toolmend._schema.answers import read_answer
from toolmend._schema.binding import BoundCall, Ending, Repairs, bind, is_cut_off
from toolmend._schema.conversions import copied
from toolmend._schema.display import plain_description, plain_parameters, sent_parameters
from toolmend._schema.fitting import Adjustment
from toolmend._schema.json_schema import SchemaContract
from toolmend._schema.messages import Problem, Unfit, clip, listing
from toolmend._schema.models import ModelContract, TypeContract, schema_of
from toolmend._schema.portable import portable_schema
from toolmend._schema.shapes import Shape
from toolmend._schema.strict import NotStrictError, Schema, strict_schema
from toolmend._schema.undeclared import DropUndeclared
from toolmend._schema.validators import validator_of

__all__ = [
    "Adjustment",
    "BoundCall",
    "DropUndeclared",
    "Ending",
    "ModelContract",
    "NotStrictError",
    "Problem",
    "Repairs",
    "Schema",
    "SchemaContract",
    "Shape",
    "TypeContract",
    "Unfit",
    "bind",
    "clip",
    "copied",
    "is_cut_off",
    "listing",
    "plain_description",
    "plain_parameters",
    "portable_schema",
    "read_answer",
    "schema_of",
    "sent_parameters",
    "strict_schema",
    "validator_of",
]
