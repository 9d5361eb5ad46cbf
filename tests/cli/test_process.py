"""The command as a real process, with streams that are narrow, closed or full."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.data import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a shell and /dev/full")


def shell(script, **options):
    function = f'toolmend() {{ {shlex.quote(sys.executable)} -m toolmend "$@"; }}\n'
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run(function + script, shell=True, encoding="utf-8", timeout=60, **options)


def test_an_ascii_stream_gets_the_same_json():
    done = shell("PYTHONIOENCODING=ascii toolmend parse", input='{"city": "東京"}')
    assert done.stdout.isascii()
    assert json.loads(done.stdout) == {"city": "東京"}


@pytest.mark.parametrize("command", ["parse", "--help"])
def test_a_closed_pipe_ends_it_quietly(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = shell(f"toolmend {command}", input="{}", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.parametrize(
    ("redirection", "message"),
    [
        ("> /dev/full", "can't write the output: No space left on device"),
        ("<&-", "can't read standard input: it is closed"),
    ],
)
def test_a_broken_stream_is_named(redirection, message):
    done = shell(f"toolmend parse {redirection}", input="{}")
    assert (done.returncode, done.stderr) == (2, f"Error: {message}\n")


def test_the_manual(tmp_path):
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    (tmp_path / "tools.jsonl").write_text(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    examples = re.findall(r"^\$ (.*)\n((?:(?![$`]).*\n)*)", page, re.MULTILINE)
    assert examples
    for command, shown in examples:
        assert shell(command, cwd=tmp_path, stderr=subprocess.STDOUT).stdout == shown


def test_parse_loads_only_the_parser():
    loaded = shell("PYTHONPROFILEIMPORTTIME=1 toolmend parse", input="{a: 1}").stderr
    assert "toolmend.cli" in loaded
    assert not re.search(r"toolmend\.(?:names|_schema)|pydantic", loaded)
