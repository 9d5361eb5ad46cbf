"""Why OpenAI would refuse a tool's definition, by its guide and by its reported error messages.

It shares no code with the converter that it checks.
"""

import json
import re

import jsonschema_rs

_STRICT_KEYWORDS = {"type", "title", "description", "enum", "const", "anyOf", "$ref", "$defs"}
_STRICT_KEYWORDS |= {"properties", "required", "additionalProperties", "items"}
_BOUNDS = {"pattern", "format", "minLength", "maxLength", "minItems", "maxItems", "multipleOf"}
_BOUNDS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_ONE = ("items", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_METASCHEMA = jsonschema_rs.Draft202012Validator(
    {"$ref": "https://json-schema.org/draft/2020-12/schema"}, validate_formats=False
)


def why_rejected(definition, model="gpt-test"):
    """The reason for a 400, or None. Takes a tool of Chat Completions or of Responses."""
    function = definition.get("function", definition)
    name = function.get("name", "")
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return f"Invalid function name {name!r}."
    if function.get("parameters") is None:
        return None
    fault = schema_fault(function["parameters"], bool(function.get("strict")), model)
    return fault and f"Invalid schema for function {name!r}: {fault}."


def schema_fault(root, strict, model="gpt-test"):
    """The first fault of a tool's parameters or of a response format's schema, or None."""
    return next(_faults(root, strict, model), None)


def _faults(root, strict, model):
    try:
        json.dumps(root, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        yield f"it is not JSON: {error}"
    for error in _METASCHEMA.iter_errors(root):
        yield error.message
    if root.get("type") != "object" or root.keys() & {*_LISTS[:3], "enum", "const", "not"}:
        yield "the top level must be an object, without oneOf, anyOf, allOf, enum, const or not"
    if "properties" not in root:
        yield "object schema missing properties"
    nodes = list(_nodes(root, (), 0))
    for node, path, level in nodes:
        faults = _common_faults(node, root)
        for fault in [*faults, *(_strict_faults(node, level, model) if strict else ())]:
            yield f"in context={path}, {fault}"
    if strict:
        names = [name for node, *_ in nodes for name in node.get("properties", ())]
        values = [value for node, *_ in nodes for value in node.get("enum", ())]
        if len(names) > 5_000 or len(values) > 1_000:
            yield "too many properties or enum values"
        if sum(len(str(each)) for each in names + values) > 120_000:
            yield "too many characters in names and values"


def _types(node):
    return node["type"] if isinstance(node.get("type"), list) else [node.get("type")]


def _nodes(node, path, level):
    if not isinstance(node, dict):
        return
    level += "object" in _types(node)
    yield node, path, level
    for key in _ONE:
        yield from _nodes(node.get(key), (*path, key), level)
    for key in _LISTS:
        for index, each in enumerate(node.get(key, ())):
            yield from _nodes(each, (*path, key, index), level)
    for key in _MAPS:
        for name, each in node.get(key, {}).items():
            yield from _nodes(each, (*path, key, name), 0 if key == "$defs" else level)


def _common_faults(node, root):
    if "array" in _types(node) and "items" not in node:
        yield "array schema missing items"
    for pattern in [node.get("pattern", ""), *node.get("patternProperties", ())]:
        try:
            re.compile(pattern)
        except re.error:
            yield f"{pattern!r} is not a 'regex'"
        if re.search(r"\(\?<?[=!]", pattern):
            yield "regex lookaround is not supported"
    known = {"#", *(f"#/{k}/{name}" for k in ("$defs", "definitions") for name in root.get(k, ()))}
    if node.get("$ref", "#") not in known:
        yield "reference can only point to definitions at the top level of the schema"


def _strict_faults(node, level, model):
    allowed = _STRICT_KEYWORDS if model.startswith("ft:") else _STRICT_KEYWORDS | _BOUNDS
    for keyword in sorted(node.keys() - allowed):
        yield f"{keyword!r} is not permitted"
    if "$ref" in node and len(node) > 1:
        yield "$ref cannot have keywords beside it"
    if not node.keys() & {"type", "anyOf", "$ref"}:
        yield "schema must have a 'type' key"
    if node.get("format", "date") not in _FORMATS:
        yield f"{node['format']!r} is not a valid format"
    if "object" in _types(node):
        if level > 10:
            yield "more than 10 levels of nesting"
        if node.get("additionalProperties") is not False:
            yield "'additionalProperties' is required to be supplied and to be false"
        if "properties" not in node or {*node.get("required", ())} != {*node["properties"]}:
            yield "'required' must list every key in properties"
    values = [node["const"]] if "const" in node else node.get("enum", [])
    for text in [*values, *node.get("properties", ())]:
        if isinstance(text, str) and re.search(r'["\n]', text):
            yield f"{text!r} holds what is not allowed in string literals"
    if values:
        fits = jsonschema_rs.validator_for({k: node[k] for k in node.keys() & {"type", *_BOUNDS}})
        for value in values:
            if not fits.is_valid(value):
                yield f"enum value {value!r} does not validate against its schema"
    if len(values) > 250 and sum(len(str(value)) for value in values) > 15_000:
        yield "too many characters for so long an enum"
