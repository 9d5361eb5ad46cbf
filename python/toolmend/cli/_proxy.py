"""`toolmend proxy`. aiohttp is imported only when it runs."""

import os
from contextlib import suppress
from functools import partial
from typing import TextIO

import click

from toolmend.cli._terminal import say
from toolmend.errors import ToolmendError


@click.command()
@click.argument("url")
@click.option("--port", type=click.IntRange(0, 65535), default=8700, help="0 takes a free one.")
@click.option("--host", default="127.0.0.1", help="Any but loopback needs TOOLMEND_PROXY_TOKEN.")
@click.option("--allow-origin", multiple=True, metavar="ORIGIN", help="Let this web page call.")
@click.option("--tools-in-prompt", is_flag=True, help="For a model that has no native tools.")
@click.option("--log", metavar="FILE", help="Append requests and replies, for toolmend audit.")
@click.option("--show-arguments", is_flag=True, help="Print them in the line of each mend.")
def proxy(
    url: str,
    port: int,
    host: str,
    allow_origin: list[str],
    tools_in_prompt: bool,
    log: str | None,
    show_arguments: bool,
) -> bool:
    """Mend the tool calls of the model server at URL, for any agent.

    It serves Chat Completions, Responses, Anthropic Messages and Ollama's /api/chat, and passes
    all else through. Give the agent the base URL that it prints.
    """
    try:
        from aiohttp.web import run_app

        from toolmend.proxy import TOKEN_VARIABLE, Access, Journal, make_app
    except ModuleNotFoundError as error:
        raise ToolmendError(f"proxy needs toolmend's proxy extra. {error}") from None

    def report(line: str) -> None:
        with suppress(OSError):  # A closed terminal must not cost a reply.
            say(line, err=True)

    if ":" in host:
        host = f"[{host.strip('[]')}]"
    access = Access(host, os.environ.get(TOKEN_VARIABLE, "").strip(), allow_origin)
    journal = Journal(report, _open_log(log) if log else None, show_arguments)
    app, listener = make_app(url, access, journal, tools_in_prompt), access.listen(port)
    base = f"http://{host}:{listener.getsockname()[1]}"
    line = f"Base URL: {base}/v1 (for Anthropic's and Ollama's clients, {base})"
    run_app(app, sock=listener, backlog=1024, shutdown_timeout=0.1, print=lambda _: say(line))
    report(journal.write_tally())
    return True


def _open_log(path: str) -> TextIO:
    """Opens a file that only its owner can read, since it holds whole conversations."""
    try:
        return open(path, "a", 1, "utf-8", opener=partial(os.open, mode=0o600))
    except OSError as error:
        raise ToolmendError(f"can't write {path}: {error.strerror}") from None
