import json

from toolmend import ParseError, parse_arguments

REFUSED = object()


def same(value, expected):
    """Equal with types and order, which == ignores: 1, 1.0 and True differ, and NaN is NaN."""
    return ascii(value) == ascii(expected)


def outcome(text):
    try:
        return parse_arguments(text)
    except ParseError:
        return REFUSED


def reads_as(text, expected_json):
    return same(parse_arguments(text), json.loads(expected_json))
