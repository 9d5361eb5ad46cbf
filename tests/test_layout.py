"""The package's layers, and what it shows of itself."""

import ast
import inspect
from pathlib import Path

import toolmend
from tests.data import ROOT

PACKAGE = Path(toolmend.__file__).parent
LAYERS = [
    {"errors", "_native", "_fallback", "_backend", "_redaction", "_threads", "_steps", "_calling"},
    {"parsing", "names", "events", "_files"},
    {"_schema"},
    {"_bind", "structured"},
    {"_search", "_providers", "embeddings", "_vector_cache"},
    {"_tools"},
    {"_run"},
    {"_core"},
    {"llm", "usage"},
    {"integrations"},
    {"cli", "__init__", "__main__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "toolmend":
                targets = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                owner = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
                yield from ((owner, target) for target in targets if target != owner)


def test_imports_point_one_way():
    pairs = set(imports())
    assert {pair for pair in pairs if LEVELS[pair[1]] > LEVELS[pair[0]]} == set()
    assert {pair for pair in pairs if pair[::-1] in pairs} == set()


def test_each_public_name_is_documented():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in toolmend.__all__ if name not in reference] == []
    values = {name: getattr(toolmend, name) for name in toolmend.__all__}
    described = [v for v in values.values() if inspect.isclass(v) or inspect.isfunction(v)]
    assert [v for v in described if not v.__doc__ or v.__doc__.startswith(f"{v.__name__}(")] == []
