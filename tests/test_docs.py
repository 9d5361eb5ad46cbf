import ast
import re

import pytest

from tests.data import ROOT
from tests.docs import python_blocks, run_page

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def pages_run_by(path):
    """The pages that the file's tests pass to `run_page`."""
    tests = [
        node for node in ast.parse(read(path)).body if getattr(node, "name", "").startswith("test_")
    ]
    calls = [node for test in tests for node in ast.walk(test) if isinstance(node, ast.Call)]
    return [
        ast.literal_eval(call.args[0]) for call in calls if ast.unparse(call.func) == "run_page"
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(page)])
def test_examples_run(page, monkeypatch):
    # A page that needs a server names the test that runs it with one.
    if runner := re.match(r"<!-- run by: (\S+) -->", read(page)):
        assert page in pages_run_by(runner[1])
        return
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    run_page(page)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", read(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"(`+).+?\1", "", read(page), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\(([^:#)]*)(?:#([^)]+))?\)", prose):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_a_failing_example_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n\n- Then:\n  ```python\n  assert x == 2\n  ```\n")
    with pytest.raises(AssertionError) as failure:
        run_page(page)
    assert failure.traceback[-1].lineno + 1 == 7
