"""Checks one extra, in an environment that holds nothing else: `python scripts/dev.py extras`.

It adds pytest, and runs the test that runs the examples of the extra's page in the docs.
"""

import ast
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Extra(NamedTuple):
    """`companions` are what the page's reader brings, such as a provider's client.

    They could hide a dependency that the extra forgot, so `module` is imported before they come.
    """

    page: str
    module: str = "toolmend"
    companions: tuple[str, ...] = ()
    test: str = ""
    """The test of its share of the page, if the page names another's."""


EXTRAS = {
    "crewai": Extra("docs/crewai.md"),
    "litellm": Extra("docs/install.md"),
    "embeddings": Extra("docs/names-and-search.md"),
    "mcp": Extra("docs/mcp.md"),
    "gateway": Extra("docs/mcp.md", "toolmend.integrations.mcp._gateway"),
    "langchain": Extra(
        "docs/frameworks.md",
        "toolmend.integrations.langchain",
        ("langchain-anthropic", "langchain-openai"),
    ),
    "proxy": Extra("docs/proxy.md", "toolmend.proxy", ("openai-agents",)),
    "pydantic-ai": Extra(
        "docs/frameworks.md",
        "toolmend.integrations.pydantic_ai",
        ("pydantic-ai-slim[anthropic,openai]",),
        "tests/pydantic_ai_integration/test_capability.py::test_the_page",
    ),
    "otel": Extra("docs/events.md", "toolmend.integrations.otel", ("opentelemetry-sdk",)),
}


def tests_of(page: str) -> list[str]:
    """The ids of the tests that run the page's examples."""
    runner = re.match(r"<!-- run by: (\S+) -->", Path(page).read_text(encoding="utf-8"))
    if not runner:
        return [f"tests/test_docs.py::test_examples_run[{page}]"]
    functions = ast.parse(Path(runner[1]).read_text(encoding="utf-8")).body
    return [
        f"{runner[1]}::{each.name}"
        for each in functions
        if getattr(each, "name", "").startswith("test_") and page in ast.unparse(each)
    ] or [runner[1]]


def main(name: str, *uv: str) -> None:
    extra = EXTRAS[name]
    install = [*uv, "pip", "install", "--quiet", f"--python={sys.executable}", "--group=pytest"]
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    for command in (
        [sys.executable, "-c", f"import {extra.module}"],
        [*install, *extra.companions],
        [*pytest, *([extra.test] if extra.test else tests_of(extra.page))],
    ):
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace")
        print(done.stdout, end="")
        if done.returncode:
            sys.exit(done.returncode)
    if "SKIPPED" in done.stdout:
        sys.exit(f"The examples of {extra.page} were skipped, though the extra is installed.")


if __name__ == "__main__":
    main(*sys.argv[1:])
