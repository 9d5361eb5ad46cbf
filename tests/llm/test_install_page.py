import pytest

from tests.docs import run_page


def test_the_page(server, monkeypatch, capsys):
    pytest.importorskip("litellm")
    monkeypatch.setenv("ANTHROPIC_API_BASE", server.url.removesuffix("/v1"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    server.script("Hello!")
    run_page("docs/install.md")
    assert capsys.readouterr().out == "Hello!\n"
