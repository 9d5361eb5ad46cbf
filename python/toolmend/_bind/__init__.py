"""What is received: a model's values, fitted to a schema without loss and then validated."""

from toolmend._bind.answers import read_answer
from toolmend._bind.binding import BoundCall, Ending, Repairs, bind, is_cut_off
from toolmend._bind.contracts import ModelContract, SchemaContract, TypeContract, schema_of
from toolmend._bind.fitting import Adjustment
from toolmend._bind.keywords import validator_of
from toolmend._bind.problems import Problem, Unfit, clip, listing
from toolmend._bind.undeclared import DropUndeclared
from toolmend._bind.written import copied

__all__ = [
    "Adjustment",
    "BoundCall",
    "DropUndeclared",
    "Ending",
    "ModelContract",
    "Problem",
    "Repairs",
    "SchemaContract",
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
