import runpy

from tests.data import ROOT
from tests.docs import run_page
from tests.support.server import call


def test_the_page(server):
    oslo = call("get_weather", city="Oslo", unit=None)
    report = '{"city": "Oslo", "degrees": 4}'
    server.script(oslo, "It is 4 degrees.", oslo, "I may not.", oslo, "It is 4 degrees.")
    server.script(oslo, oslo, oslo, report, oslo, "Done.")
    page = run_page("docs/llm.md", URL=server.url)
    assert page["report"].degrees == 4
    assert server.steps == []


def test_the_example(server, monkeypatch, capsys):
    server.script(call("get_temperature", city="Lisbon"), '{"city": "Lisbon", "degrees": 24}')
    monkeypatch.setattr("sys.argv", ["example", "m", server.url])
    runpy.run_path(str(ROOT / "examples" / "llm_weather.py"), run_name="__main__")
    assert "Reading(city='Lisbon', degrees=24) after 2 requests" in capsys.readouterr().out


def test_the_terminal_example(server, monkeypatch, capsys, tmp_path):
    content = "print('[bold]{0}')\n\x1b[2J\x9b31m\r\ndone\n"
    folder = tmp_path / "out"
    folder.mkdir()
    escape = call("write_file", name="../a.py", content="x")
    server.script(call("write_file", name="a.py", content=content), escape, "\x1b]0;title\x07")
    monkeypatch.setattr("sys.argv", ["example", "m", server.url, "--folder", str(folder)])
    runpy.run_path(str(ROOT / "examples" / "llm_write_file.py"), run_name="__main__")
    shown = capsys.readouterr().out
    assert "--- a.py ---\nprint('[bold]{0}')\n\\x1b[2J\\x9b31m\\r\ndone\n" in shown
    assert all(char.isprintable() or char == "\n" for char in shown)
    assert [path.read_text("utf-8") for path in tmp_path.rglob("*.py")] == [
        content.replace("\r\n", "\n")
    ]
