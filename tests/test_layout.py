"""The package's layers, and what it shows of itself."""

import ast
import inspect
import os
import re
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

import toolmend
from tests.data import ROOT

PACKAGE = Path(toolmend.__file__).parent
LAYERS = [
    {"_markers"},
    {"errors", "_native", "_fallback", "_backend", "_redaction", "_threads", "_steps", "_lazy"},
    {"parsing", "names", "events", "_files", "_calling"},
    {"_schema"},
    {"_bind", "structured"},
    {"_search", "_wire", "embeddings", "_vector_cache"},
    {"_tools"},
    {"_mend"},
    {"_run", "proxy"},
    {"toolbox", "_definitions"},
    {"llm", "usage"},
    {"integrations"},
    {"cli", "__init__", "__main__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
MIDDLE = ("_schema", "_bind", "_wire", "_tools", "_mend", "_run")
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


@cache
def imports_of(module):
    """Every module that one imports anywhere: in functions, and for type checkers too."""
    found = set()
    for node in ast.walk(ast.parse(SOURCES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            found.update(name if name in SOURCES else node.module for name in inner)
    return found


def folder_of(module):
    return [*module.split("."), "__init__"][1]


def crossings():
    for module in SOURCES:
        for target in imports_of(module) & SOURCES.keys():
            if folder_of(target) not in (folder_of(module), "__init__"):
                yield module, target


def test_imports_point_one_way():
    pairs = {(folder_of(module), folder_of(target)) for module, target in crossings()}
    assert {pair for pair in pairs if LEVELS[pair[1]] > LEVELS[pair[0]]} == set()


def test_no_modules_import_each_other_in_a_circle():
    # The twin's grammar is recursive, as the Rust is.
    modules = [each for each in SOURCES if not each.startswith("toolmend._fallback.parse")]
    graph = {each: imports_of(each) - {each, "toolmend"} for each in modules}
    assert len(list(TopologicalSorter(graph).static_order())) >= len(modules)


def test_the_middle_is_reached_only_by_what_it_exports():
    inner = {(m, t) for m, t in crossings() if folder_of(t) in MIDDLE and t.count(".") > 1}
    exported = {
        f"toolmend.{f}.{name}" for f in MIDDLE for name in import_module(f"toolmend.{f}").__all__
    }
    assert {pair for pair in inner if pair[0] != "toolmend" and pair[1] not in exported} == set()


def test_mending_and_the_proxy_run_nothing():
    running = {"toolmend._run", "toolmend.toolbox"}
    waiting = {"toolmend.events", "toolmend._threads", "threading", "asyncio"}
    for folder, barred in (("_mend", running | waiting), ("proxy", running)):
        assert not any(imports_of(each) & barred for each in SOURCES if folder_of(each) == folder)


def test_each_public_name_is_documented():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in toolmend.__all__ if name not in reference] == []
    values = {name: getattr(toolmend, name) for name in toolmend.__all__}
    described = [v for v in values.values() if inspect.isclass(v) or inspect.isfunction(v)]
    assert [v for v in described if not v.__doc__ or v.__doc__.startswith(f"{v.__name__}(")] == []


def test_no_cached_property_takes_a_lock():
    sources = (
        path.read_text(encoding="utf-8") for path in SOURCES.values() if path.stem != "_lazy"
    )
    assert not any(re.search(r"functools.*cached_property", source) for source in sources)


FORK_DURING_IMPORT = """
import os, signal, sys, threading, time
from toolmend import Toolbox

def hold_up(event, details):
    if event == "import" and details[0].startswith("toolmend._search.") and not began.is_set():
        began.set()
        time.sleep(0.3)

toolbox, began = Toolbox([{"name": "weather"}]), threading.Event()
sys.addaudithook(hold_up)
threading.Thread(target=toolbox.search, args=["weather"]).start()
assert began.wait(20)
if not os.fork():
    signal.alarm(10)
    os._exit(len(toolbox.search("weather")) - 1)
sys.exit(bool(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_while_a_module_is_loaded_on_first_use():
    subprocess.run([sys.executable, "-c", FORK_DURING_IMPORT], check=True, timeout=60)
