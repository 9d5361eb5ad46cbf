"""Real names, tools, requests and calls, read from wheels on PyPI and cached in .cache/."""

import ast
import functools
import gzip
import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import jsonschema_rs

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / ".cache" / "benches"
WHEELS = {"bfcl_eval": "2026.3.23", "botocore": "1.45.11", "crewai_core": "1.15.44"}

Record = dict[str, Any]

_JSON_TYPES = {
    "array": "array",
    "arraylist": "array",
    "tuple": "array",
    "boolean": "boolean",
    "integer": "integer",
    "long": "integer",
    "number": "number",
    "float": "number",
    "double": "number",
    "object": "object",
    "dict": "object",
    "hashmap": "object",
    "string": "string",
    "char": "string",
}


def tools() -> list[Record]:
    """BFCL's functions as `name`, `description` and JSON Schema `parameters`, one a name."""
    return _bfcl()["tools"]


def queries() -> list[Record]:
    """BFCL's requests that one of `tools()` answers, as `id`, `query` and `tool`."""
    return _bfcl()["queries"]


def calls() -> list[Record]:
    """BFCL's right calls that are valid for `tools()`, as `tool` and `arguments`."""
    return _bfcl()["calls"]


def names() -> list[str]:
    """Every AWS operation as `service_operation`, sorted."""
    return _botocore()["names"]


def platform_names() -> list[str]:
    """The tools of CrewAI's platform as `application_tool`, sorted."""
    return _crewai_core()["names"]


def source_code() -> str:
    """A few hundred kilobytes of Python, such as a model would hand to a tool that writes files."""
    return _bfcl()["source_code"]


def cases(name: str) -> list[Record]:
    """The project's own model-labelled cases."""
    return _json_lines((ROOT / "tests" / "cases" / f"{name}.jsonl").read_bytes())


def _json_lines(content: bytes) -> list[Record]:
    return [json.loads(line) for line in content.splitlines() if line.strip()]


def _from_wheel(package: str) -> Callable[[Callable[[ZipFile], Record]], Callable[[], Record]]:
    """Caches what a function reads from the package's wheel, which is never installed."""
    stem = f"{package}-{WHEELS[package]}"

    def decorate(read: Callable[[ZipFile], Record]) -> Callable[[], Record]:
        @functools.cache
        def load() -> Record:
            wheel, cached = CACHE / f"{stem}-py3-none-any.whl", CACHE / f"{stem}.json"
            if not wheel.exists():
                download = ["pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
                requirement = f"{package}=={WHEELS[package]}"
                subprocess.run(
                    [sys.executable, "-m", *download, "-d", CACHE, requirement], check=True
                )
            if not cached.exists() or cached.stat().st_mtime < Path(__file__).stat().st_mtime:
                with ZipFile(wheel) as archive:
                    cached.write_text(json.dumps(read(archive)))
            return json.loads(cached.read_bytes())

        return load

    return decorate


def _snake_case(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return "_".join(re.findall(r"[^\W_]+", spaced.lower()))


@_from_wheel("botocore")
def _botocore(wheel: ZipFile) -> Record:
    # Paths are botocore/data/SERVICE/API-VERSION/..., so the newest version sorts last.
    paths = sorted(path for path in wheel.namelist() if path.endswith("/service-2.json.gz"))
    newest = {path.split("/")[2]: path for path in paths}
    operations = {
        _snake_case(f"{service}_{operation}")
        for service, path in newest.items()
        for operation in json.loads(gzip.decompress(wheel.read(path)))["operations"]
    }
    return {"names": sorted(operations)}


@_from_wheel("crewai_core")
def _crewai_core(wheel: ZipFile) -> Record:
    module = ast.parse(wheel.read("crewai_core/platform_catalog.py"))
    tool_names = {
        _snake_case(f"{application['slug']}_{tool['slug']}")
        for application in ast.literal_eval(module.body[-1].value)["applications"]
        for tool in application["tools"]
    }
    return {"names": sorted(tool_names)}


@_from_wheel("bfcl_eval")
def _bfcl(wheel: ZipFile) -> Record:
    def records(folder: str) -> Iterator[Record]:
        for path in sorted(wheel.namelist()):
            if re.fullmatch(rf"bfcl_eval/data/{folder}\w+\.json", path) and "sensitiv" not in path:
                yield from _json_lines(wheel.read(path))

    examples = [example for example in records("") if "function" in example]
    answers = {answer["id"]: answer["ground_truth"] for answer in records("possible_answer/")}
    gold = [
        (example, _definition(function), accepted)
        for example in examples
        for call in answers.get(example["id"], [])
        for name, accepted in call.items()
        for function in example["function"]
        if function["name"] == name
    ]
    offered = [
        function
        for example in [*examples, *records("unused_datasets/question/")]
        for function in example.get("function") or []
    ]
    offered += records("multi_turn_func_doc/")
    catalogue = _catalogue([*map(_definition, offered)], [tool for _, tool, _ in gold])

    requests, valid_calls = defaultdict(dict), {}
    for example, meant, accepted in gold:
        tool = catalogue[_snake_case(meant["name"])]
        if not _is_same_tool(tool, meant):
            continue
        if len({name for call in answers[example["id"]] for name in call}) == 1:
            asked = [said["content"] for said in example["question"][-1] if said["role"] == "user"]
            requests[asked[-1]].setdefault(tool["name"], example["id"])
        call = {"tool": tool["name"], "arguments": _first_accepted(accepted)}
        closed = {**tool["parameters"], "additionalProperties": False}
        if jsonschema_rs.is_valid(closed, call["arguments"]):
            valid_calls[json.dumps(call)] = call
    return {
        "tools": sorted(catalogue.values(), key=lambda tool: tool["name"]),
        "queries": [
            {"id": example_id, "query": query, "tool": name}
            for query, answered_by in requests.items()
            for name, example_id in answered_by.items()
            if len(answered_by) == 1
        ],
        "calls": list(valid_calls.values()),
        "source_code": "".join(
            wheel.read(path).decode()
            for path in sorted(wheel.namelist())
            if re.fullmatch(r"bfcl_eval/model_handler/.*\.py", path)
        ),
    }


def _catalogue(offered: list[Record], gold: list[Record]) -> dict[str, Record]:
    """Of the definitions of each name, the one most often right, then most often offered."""
    times_right, times_offered = Counter(map(json.dumps, gold)), Counter(map(json.dumps, offered))
    best_first = sorted(times_offered, key=lambda text: (-times_right[text], -times_offered[text]))
    return {_snake_case(tool["name"]): tool for tool in map(json.loads, reversed(best_first))}


def _is_same_tool(one: Record, other: Record) -> bool:
    return (
        one["description"] == other["description"]
        or one["parameters"]["properties"].keys() == other["parameters"]["properties"].keys()
    )


def _definition(function: Record) -> Record:
    parameters = {"type": "object", "properties": {}} | _json_schema(function["parameters"])
    return {
        "name": function["name"],
        "description": function["description"],
        "parameters": parameters,
    }


def _json_schema(node: Record) -> Record:
    """BFCL writes types in the words of Python, Java and JavaScript."""
    kind = _JSON_TYPES.get(node.get("type", "").lower())
    schema = {"type": kind} if kind else {}
    schema |= {key: value for key, value in node.items() if key not in ("type", "optional")}
    if "properties" in schema:
        schema["properties"] = {k: _json_schema(v) for k, v in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = _json_schema(schema["items"]) if type(node["items"]) is dict else {}
    if kind == "array" and "enum" in schema and not isinstance(schema["enum"][0], list):
        schema.setdefault("items", {})["enum"] = schema.pop("enum")
    return schema


def _first_accepted(value: Any) -> Any:
    """BFCL lists the accepted values of each key; "" among them means it may be left out."""
    if isinstance(value, list):
        return [_first_accepted(item) for item in value]
    if not isinstance(value, dict):
        return value
    chosen = {}
    for key, accepted in value.items():
        options = accepted if isinstance(accepted, list) else [accepted]
        if given := [option for option in options if option not in ("", None)]:
            chosen[key] = _first_accepted(given[0])
    return chosen
