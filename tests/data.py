"""Inputs for tests: the project's own cases, and public data that may lie beside the checkout."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PUBLIC_DATA = ROOT.parent / "shared" / "data"


def _lines(path):
    # Not splitlines(): some records hold U+2028.
    return path.read_text(encoding="utf-8").rstrip("\n").split("\n")


def cases(name):
    return [json.loads(line) for line in _lines(ROOT / "tests" / "cases" / f"{name}.jsonl")]


def public_data(filename):
    """The lines of a public data file, decoded if it is JSON Lines. Call it inside a test."""
    path = PUBLIC_DATA / filename
    if not path.exists():
        give_up = pytest.fail if os.environ.get("TOOLMEND_REQUIRE_DATA") else pytest.skip
        give_up(f"the public data file ../shared/data/{filename} is absent")
    lines = _lines(path)
    return [json.loads(line) for line in lines] if path.suffix == ".jsonl" else lines
