"""CrewAI's own tests of tool usage, parsing and hooks, run with toolmend installed."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from importlib import metadata
from pathlib import Path

import pytest

from tests.data import ROOT

HERE = Path(__file__).parent
DOWNLOAD = ["pip", "download", "--quiet", "--retries=1", "--no-deps", "--no-binary=crewai"]
WANTED = re.compile(r"/tests/.*/test_(tool_usage\w*|crew_agent_parser|tool_hooks)\.py$")


def source_distribution():
    version = metadata.version("crewai")
    archive = ROOT / ".cache" / "crewai" / f"crewai-{version}.tar.gz"
    if not archive.exists():
        command = [sys.executable, "-m", *DOWNLOAD, "--dest", archive.parent, f"crewai=={version}"]
        run = subprocess.run(command, capture_output=True, text=True)
        if run.returncode:
            give_up = pytest.fail if os.environ.get("TOOLMEND_REQUIRE_DATA") else pytest.skip
            give_up(f"the package index did not give CrewAI's source: {run.stderr.strip()[-300:]}")
    return archive


def test_crewais_own_tests_pass(tmp_path):
    with tarfile.open(source_distribution()) as archive:
        for member in archive:
            if WANTED.search(member.name):
                (tmp_path / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    shutil.copy(HERE / "offline.py", tmp_path)
    shutil.copy(HERE / "upstream_conftest.py", tmp_path / "conftest.py")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "not vcr", "--disable-warnings"],
        cwd=tmp_path,
        # The tests build an agent on the default model, and never call it.
        env={**os.environ, "OPENAI_API_KEY": "unused", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) >= 100
    assert "skipped" not in run.stdout
