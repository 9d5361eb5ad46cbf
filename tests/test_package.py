import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import toolmend


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )


def test_type_checkers_see_the_names_that_load():
    imports = ast.walk(ast.parse(Path(toolmend.__file__).read_text(encoding="utf-8")))
    declared = [node.asname for node in imports if isinstance(node, ast.alias) and node.asname]
    assert sorted(declared) == toolmend.__all__
    assert all(hasattr(toolmend, name) for name in declared)


def test_heavy_packages_load_only_when_used():
    loaded = python("import sys; from toolmend import *; print(*sys.modules)").stdout.split()
    assert "toolmend.llm" in loaded
    assert not {"crewai", "json5", "litellm", "mcp", "numpy", "openai"} & set(loaded)


def test_the_backend_can_be_forced():
    code = "import toolmend; print(toolmend.BACKEND)"
    assert python(code, TOOLMEND_BACKEND="python").stdout.strip() == "python"
    assert "must be 'rust' or 'python'" in python(code, TOOLMEND_BACKEND="go").stderr


@pytest.mark.parametrize(
    ("extension", "said"), [(None, "python"), ("raise ImportError('bad build')", "bad build")]
)
def test_an_absent_extension_falls_back_and_a_broken_one_raises(tmp_path, extension, said):
    package = tmp_path / "toolmend"
    ignored = shutil.ignore_patterns("_native*", "__pycache__")
    shutil.copytree(Path(toolmend.__file__).parent, package, ignore=ignored)
    if extension:
        (package / "_native.py").write_text(extension)
    code = "import toolmend; print(toolmend.BACKEND)"
    done = python(code, PYTHONPATH=str(tmp_path), TOOLMEND_BACKEND="")
    assert (done.stdout + done.stderr).strip().endswith(said)
    assert done.returncode == bool(extension)
