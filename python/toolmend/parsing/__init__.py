"""Reading arguments, and the calls that a reply holds as text."""

from toolmend.parsing._arguments import (
    MAX_DEPTH,
    Parsed,
    Reader,
    Repair,
    callee,
    ends_open,
    has_doubtful_escape,
    parse,
    parse_arguments,
    read_arguments,
    read_values,
)
from toolmend.parsing._exact import RoundedFloat, plain

__all__ = [
    "MAX_DEPTH",
    "Parsed",
    "Reader",
    "Repair",
    "RoundedFloat",
    "callee",
    "ends_open",
    "has_doubtful_escape",
    "parse",
    "parse_arguments",
    "plain",
    "read_arguments",
    "read_values",
]
