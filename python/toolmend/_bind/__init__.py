"""What is received: a model's values, fitted to a schema without loss and then validated."""

from toolmend._bind.answers import read_answer
from toolmend._bind.binding import BoundCall, Ending, Repairs, bind, is_cut_off
from toolmend._bind.conversions import copied
from toolmend._bind.fitting import Adjustment
from toolmend._bind.json_schema import SchemaContract
from toolmend._bind.messages import Problem, Unfit, clip, listing
from toolmend._bind.models import ModelContract, TypeContract, schema_of
from toolmend._bind.shapes import Shape
from toolmend._bind.undeclared import DropUndeclared
from toolmend._bind.validators import validator_of

__all__ = [
    "Adjustment",
    "BoundCall",
    "DropUndeclared",
    "Ending",
    "ModelContract",
    "Problem",
    "Repairs",
    "SchemaContract",
    "Shape",
    "TypeContract",
    "Unfit",
    "bind",
    "clip",
    "copied",
    "is_cut_off",
    "listing",
    "read_answer",
    "schema_of",
    "validator_of",
]
