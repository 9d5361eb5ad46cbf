"""A tool's description and parameters as each kind of provider is sent them."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from toolmend._schema.keywords import add_notes
from toolmend._schema.merging import flatten_root
from toolmend._schema.portable import portable_schema
from toolmend._schema.references import References, Schema
from toolmend._schema.strict import NotStrictError, StrictConverter, strict_schema

_DESCRIPTION_MARKER = "Tool Description:"
# For all the strict tools of one request. A reference that wasn't inlined may be recursive.
_ANTHROPIC_LIMITS = {"tools": 20, "optional": 24, "unions": 16, "references": 0}
_KEPT_BY_OLLAMA = ("type", "items", "description", "enum")
_SKETCHED = ("type", "title", "anyOf", "enum", "items", "properties", "required")


def plain_description(description: str) -> str:
    """Strip the name and arguments that CrewAI puts before a tool's own description."""
    return description.split(_DESCRIPTION_MARKER, 1)[-1].strip()


def plain_parameters(schema: Schema) -> Schema:
    """Strip the title and description of the parameters' model, which say nothing new."""
    own = {key: value for key, value in schema.items() if key not in ("title", "description")}
    return {"type": "object", "properties": {}, **own}


def sent_parameters(schema: Schema, *, strict: bool, bounds: bool = True) -> tuple[Schema, bool]:
    """Build the parameters to send to a provider, as a copy, and say whether they are strict.

    With `strict`, they are strict if OpenAI's strict mode can express them, and else portable.
    `bounds=False` moves patterns, formats and bounds into the descriptions, as OpenAI's fine-tuned
    models need in strict mode. Raises ToolDefinitionError for a schema that is nested too deeply.
    """
    if strict:
        with suppress(NotStrictError):
            return plain_parameters(strict_schema(schema, bounds=bounds)), True
    return flatten_root(plain_parameters(portable_schema(schema))), False


def build_anthropic_parameters(schemas: Sequence[Schema]) -> list[tuple[Schema, bool]]:
    """Build the parameters of one request's tools, and say of each whether they are strict.

    Earlier tools use up Anthropic's limits first, so adding a tool never changes the others.
    """
    used = Counter[str]()
    built = []
    for schema in schemas:
        portable = portable_schema(schema)
        converter = StrictConverter(portable, bounds=False, keeps_optional=True)
        with suppress(NotStrictError):
            strict = converter.convert_root()
            wanted = used + converter.totals + Counter(tools=1)
            if all(wanted[what] <= most for what, most in _ANTHROPIC_LIMITS.items()):
                used = wanted
                built.append((plain_parameters(strict), True))
                continue
        built.append((flatten_root(plain_parameters(portable)), False))
    return built


def build_ollama_parameters(schema: Schema) -> Schema:
    """Build parameters that lose nothing in Ollama's client, which keeps four keys of a property.

    The rest is said in the property's description.
    """
    root, _ = sent_parameters(schema, strict=False)
    references = References(root)
    properties = {name: _narrow(each, references) for name, each in root["properties"].items()}
    return {**root, "properties": properties}


def _narrow(node: Schema, references: References) -> Schema:
    """Put one property in the terms that Ollama's client keeps."""
    branches = []
    for branch in node.get("anyOf", [node]):
        target = references.target(branch.get("$ref"))
        branches.append(target | branch if isinstance(target, dict) else branch)
    types = [*dict.fromkeys(each.get("type") for each in branches)]
    forms = [each for each in branches if each.get("type") != "null"]
    if len(forms) == 1:
        node = {key: value for key, value in node.items() if key != "anyOf"}
        node = forms[0] | node
    narrow = {key: node[key] for key in _KEPT_BY_OLLAMA if key in node}
    if all(isinstance(each, str) for each in types):
        narrow["type"] = types if len(types) > 1 else types[0]
    lost = {key: value for key, value in node.items() if key not in (*_KEPT_BY_OLLAMA, "$ref")}
    if sketch := _sketch(lost):
        narrow["description"] = f"{node.get('description', '')} {sketch}".lstrip()
    return narrow


def _sketch(node: Schema) -> str:
    """Write a schema briefly: `{city: string, beds?: integer (minimum: 1)} | null`."""
    if "anyOf" in node:
        text = " | ".join(map(_sketch, node["anyOf"]))
    elif "enum" in node:
        text = " | ".join(json.dumps(each, ensure_ascii=False) for each in node["enum"])
    elif "properties" in node:
        fields = []
        for name, each in node["properties"].items():
            mark = "" if name in node.get("required", ()) else "?"
            fields.append(f"{name}{mark}: {_sketch(each) or 'any'}")
        text = f"{{{', '.join(fields)}}}"
    elif "items" in node:
        text = f"[{_sketch(node['items'])}, ...]"
    else:
        text = node.get("type", "")
    notes = {key: value for key, value in node.items() if key not in _SKETCHED}
    return add_notes(text, notes)
