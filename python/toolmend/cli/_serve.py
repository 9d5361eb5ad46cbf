"""The commands that serve, and where they may listen. Each imports its extra when it runs."""

import os
import signal
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import click

from toolmend.cli._terminal import remark, say
from toolmend.errors import ToolmendError

if TYPE_CHECKING:
    from socket import socket

_SHORTEST_TOKEN = 16

_port_option = partial(click.option, "--port", type=click.IntRange(0, 65535))
_host_option = partial(click.option, "--host", default="127.0.0.1")
_seconds_option = partial(click.option, type=click.FloatRange(0, min_open=True), metavar="SECONDS")


_pattern_option = partial(click.option, multiple=True, metavar="PATTERN")


def _listen(host: str, port: int, token_variable: str) -> "tuple[socket, str, str]":
    """Returns a socket that listens, its host as a URL has it, and the token for clients to send.

    Any address but a loopback one needs a token.
    """
    import socket
    from ipaddress import ip_address

    token, address = os.environ.get(token_variable, "").strip(), host.strip("[]")
    is_loopback = address == "localhost"
    with suppress(ValueError):
        is_loopback = ip_address(address).is_loopback
    if (token or not is_loopback) and len(token) < _SHORTEST_TOKEN:
        raise ToolmendError(
            f"set {token_variable} to a random text of at least {_SHORTEST_TOKEN} characters, "
            "which clients then send as their key. Any address but loopback needs it"
        )
    family = socket.AF_INET
    if ":" in address:
        family, host = socket.AF_INET6, f"[{address}]"
    try:
        return socket.create_server((address, port), family=family), host, token
    except OSError as error:
        raise ToolmendError(f"can't listen on {host}:{port}: {error.strerror}") from None


@click.command()
@click.argument("config")
@_pattern_option("--only", help="Offer only the tools whose names match, such as 'git__*'.")
@_pattern_option("--without", help="Leave out the tools whose names match.")
@_pattern_option("--pin", help="List these tools beside the search.")
@click.option(
    "--max-listed",
    type=click.IntRange(min=0),
    default=40,
    help="With more tools than this, offer a search in their place.",
)
@click.option("--embeddings", is_flag=True, help="Also search by meaning, with MiniLM.")
@click.option("--http", is_flag=True, help="Serve streamable HTTP in place of stdio.")
@_host_option(help="The address for --http. Any but loopback needs TOOLMEND_GATEWAY_TOKEN.")
@_port_option(default=8765, help="The port for --http.")
@_seconds_option("--connect-timeout", default=30, help="For a server to start and list its tools.")
@_seconds_option("--call-timeout", default=600, help="For a server to answer a call.")
def serve(
    config: str,
    only: list[str],
    without: list[str],
    pin: list[str],
    max_listed: int,
    embeddings: bool,
    http: bool,
    host: str,
    port: int,
    **timeouts: float,
) -> bool:
    """Be one MCP server in front of all those in CONFIG.

    CONFIG is an mcpServers file, as Claude Desktop, Cursor and VS Code write it. Calls are mended
    or refused before they are sent on.
    """
    import logging

    source_of = click.get_current_context().get_parameter_source
    if not http and {source_of("host"), source_of("port")} != {click.core.ParameterSource.DEFAULT}:
        raise click.UsageError("--host and --port go with --http.")
    try:
        from toolmend.integrations.mcp import connect
        from toolmend.integrations.mcp._config import NameFilter
        from toolmend.integrations.mcp._gateway import Selection, run_gateway
    except ModuleNotFoundError as error:
        raise ToolmendError(f"serve needs toolmend's gateway extra. {error}") from None
    from toolmend.embeddings import MiniLM

    offered = NameFilter(_split_patterns(only) or ["*"], _split_patterns(without))
    selection = Selection(offered, NameFilter(_split_patterns(pin)), max_listed)
    endpoint = _listen(host, port, "TOOLMEND_GATEWAY_TOKEN") if http else None
    logging.basicConfig(format="toolmend: %(message)s")
    logging.getLogger("toolmend.mcp").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with connect(config, embed=MiniLM() if embeddings else None, **timeouts) as toolbox:
        run_gateway(toolbox, selection, endpoint)
    return True


def _split_patterns(given: list[str]) -> list[str]:
    return [pattern.strip() for each in given for pattern in each.split(",")]


@click.command()
@click.argument("url")
@_port_option(default=8700, help="0 takes a free one.")
@_host_option(help="Any but loopback needs TOOLMEND_PROXY_TOKEN.")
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

    try:
        # Only its owner can read it, since it holds whole conversations.
        file = open(log, "a", 1, "utf-8", opener=partial(os.open, mode=0o600)) if log else None  # noqa: SIM115
    except OSError as error:
        raise ToolmendError(f"can't write {log}: {error.strerror}") from None
    journal = Journal(remark, file, show_arguments)
    listener, host, token = _listen(host, port, TOKEN_VARIABLE)
    with listener:
        app = make_app(url, Access(token=token, origins=allow_origin), journal, tools_in_prompt)
        base = f"http://{host}:{listener.getsockname()[1]}"
        line = f"Base URL: {base}/v1 (for Anthropic's and Ollama's clients, {base})"
        run_app(app, sock=listener, backlog=1024, shutdown_timeout=0.1, print=lambda _: say(line))
    remark(journal.write_tally())
    return True
