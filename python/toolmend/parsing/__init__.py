"""Reading arguments, and the calls that a reply holds as text."""

from toolmend.parsing._arguments import (
    MAX_DEPTH,
    Parsed,
    Reader,
    Repair,
    callee,
    ends_open,
    parse,
    parse_all,
    parse_arguments,
    read_arguments,
)

__all__ = [
    "MAX_DEPTH",
    "Parsed",
    "Reader",
    "Repair",
    "callee",
    "ends_open",
    "parse",
    "parse_all",
    "parse_arguments",
    "read_arguments",
]
