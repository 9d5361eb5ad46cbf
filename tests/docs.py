"""Runs the Python examples of a Markdown page, as a reader who copied them would."""

import ast
import asyncio
import inspect
import os
import re
import sys
import tempfile
import textwrap
from types import ModuleType
from unittest.mock import patch

from tests.data import ROOT

_BLOCK = re.compile(r"^( *`{3,})python\n(.*?)^\1$", re.MULTILINE | re.DOTALL)


def python_blocks(page):
    """Each block's code, padded with blank lines so that tracebacks give the page's line."""
    text = (ROOT / page).read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        for block in _BLOCK.finditer(text)
    ]


def run_page(page, **names):
    """Runs the page's blocks in order, in one namespace and a temporary directory.

    The namespace starts with `names` and is returned. A block may use `await` at its top level.
    """
    blocks = python_blocks(page)
    assert blocks, f"{page} has no Python block"
    # A registered module, because pickle, dataclasses and pydantic look names up through it.
    module = ModuleType("docs_page")
    vars(module).update(names)
    sys.modules[module.__name__] = module
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ):
        os.chdir(folder)
        try:
            for block in blocks:
                code = compile(block, str(ROOT / page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                if inspect.iscoroutine(pending := eval(code, vars(module))):
                    asyncio.run(pending)
        finally:
            os.chdir(home)
    return vars(module)
