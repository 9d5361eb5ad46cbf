"""Toolboxes of one tool that answers with the keywords it was given."""

import pytest

from toolmend import ArgumentsError, Tool, Toolbox

STRING, INTEGER, NUMBER, BOOLEAN = ({"type": k} for k in ("string", "integer", "number", "boolean"))


def echo(**keywords):
    return keywords


def record(required=(), /, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def box_of(parameters, name="act"):
    return Toolbox([Tool(name, "", parameters, echo)])


def received(parameters, arguments, **options):
    result = box_of(parameters).call("act", arguments, **options)
    assert result.ok, result.text
    return result.output


def refusal(parameters, arguments, **options):
    with pytest.raises(ArgumentsError) as caught:
        box_of(parameters).prepare("act", arguments, **options)
    return str(caught.value)
