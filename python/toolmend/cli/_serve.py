"""`toolmend serve`. MCP is imported only when it runs."""

import signal
import sys
from functools import partial

import click
from click.core import ParameterSource

from toolmend.errors import ToolmendError

_seconds_option = partial(click.option, type=click.FloatRange(0, min_open=True), metavar="SECONDS")


def _split_patterns(
    _context: click.Context, _option: click.Parameter, given: list[str]
) -> list[str]:
    return [pattern.strip() for each in given for pattern in each.split(",")]


_pattern_option = partial(click.option, multiple=True, metavar="PATTERN", callback=_split_patterns)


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
@click.option(
    "--host",
    default="127.0.0.1",
    help="The address for --http. Any but loopback needs TOOLMEND_GATEWAY_TOKEN.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8765, help="The port for --http.")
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
    connect_timeout: float,
    call_timeout: float,
) -> bool:
    """Be one MCP server in front of all those in CONFIG.

    CONFIG is an mcpServers file, as Claude Desktop, Cursor and VS Code write it. Calls are mended
    or refused before they are sent on.
    """
    import logging

    source_of = click.get_current_context().get_parameter_source
    if not http and {source_of("host"), source_of("port")} != {ParameterSource.DEFAULT}:
        raise click.UsageError("--host and --port go with --http.")
    try:
        from toolmend.integrations.mcp import connect
        from toolmend.integrations.mcp._config import NameFilter
        from toolmend.integrations.mcp._gateway import relay, transports
    except ModuleNotFoundError as error:
        raise ToolmendError(f"serve needs toolmend's gateway extra. {error}") from None
    from toolmend.embeddings import MiniLM

    selection = relay.Selection(NameFilter(only or ["*"], without), NameFilter(pin), max_listed)
    endpoint = transports.Endpoint(host, port) if http else None
    logging.basicConfig(format="toolmend: %(message)s")
    logging.getLogger("toolmend.mcp").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    embed = MiniLM() if embeddings else None
    with connect(
        config, connect_timeout=connect_timeout, call_timeout=call_timeout, embed=embed
    ) as toolbox:
        relay.run_gateway(toolbox, selection, endpoint)
    return True
