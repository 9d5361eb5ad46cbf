"""What `toolmend serve` and `connect` add to an MCP call, beside FastMCP's proxy and the bare SDK.

FastMCP and version 2 of the SDK can't be installed beside CrewAI, so the work is done by the
interpreter in TOOLMEND_NEWEST_PYTHON. It runs this module again for each role in ROLES.
"""

import asyncio
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benches.harness import Bench, Contender, Result, Speedup, Table, Target, duration, times

ADD = {
    "name": "add_numbers",
    "description": "Adds two numbers.",
    "inputSchema": {
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
        "required": ["a", "b"],
    },
}
ARGUMENTS = [{"a": 2, "b": 3}] * 10
QUIET = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_LOG_LEVEL": "ERROR"}


def run(bench: Bench) -> Iterator[Result]:
    from benches import data

    tools = [
        {
            "name": tool["name"],
            "description": tool["description"],
            "inputSchema": tool["parameters"],
        }
        for tool in data.tools()[: bench.size(None, 50)]
    ]
    python = os.environ.get("TOOLMEND_NEWEST_PYTHON", sys.executable)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "few").write_text(json.dumps([ADD]))
        (folder / "many").write_text(json.dumps(tools))
        (folder / "bench").write_bytes(pickle.dumps(bench))
        command = [python, *role("measure", folder)]
        subprocess.run(command, cwd=data.ROOT, env=os.environ | QUIET, check=True)
        yield from pickle.loads((folder / "results").read_bytes())


def role(name: str, path: Path) -> list[str]:
    return ["-m", "benches.gateway", name, str(path)]


def entry(arguments: list[str]) -> dict[str, Any]:
    """The servers inherit the backend and the path, which the SDK would not pass on."""
    kept = {k: v for k, v in os.environ.items() if k.startswith(("PYTHON", "TOOLMEND", "FASTMCP"))}
    return {"command": sys.executable, "args": arguments, "env": kept}


def gateway(tools: Path) -> list[str]:
    config = tools.with_suffix(".json")
    config.write_text(json.dumps({"mcpServers": {"server": entry(role("server", tools))}}))
    return ["-m", "toolmend", "serve", str(config)]


@contextmanager
def client_of(arguments: list[str], loop: asyncio.AbstractEventLoop) -> Iterator[Any]:
    """The SDK's `call_tool` as a sync function. One task must enter and leave the client."""
    from mcp import Client, StdioServerParameters

    opened, done = loop.create_future(), loop.create_future()

    async def hold() -> None:
        async with Client(StdioServerParameters(**entry(arguments))) as client:
            await client.list_tools()
            opened.set_result(client)
            await done

    task = loop.create_task(hold())
    [first], _ = loop.run_until_complete(
        asyncio.wait([opened, task], return_when="FIRST_COMPLETED")
    )
    client = first.result()
    try:
        yield lambda name, given: loop.run_until_complete(client.call_tool(name, given))
    finally:
        done.set_result(None)
        loop.run_until_complete(task)


def clients(
    servers: dict[str, list[str]], loop: asyncio.AbstractEventLoop, stack: ExitStack
) -> Iterator[tuple[str, Any]]:
    for label, arguments in servers.items():
        yield label, stack.enter_context(client_of(arguments, loop))


def measure(folder: Path) -> None:
    bench, loop = pickle.loads((folder / "bench").read_bytes()), asyncio.new_event_loop()
    results = [*calls(bench, loop, folder / "few"), *searches(bench, loop, folder / "many")]
    (folder / "results").write_bytes(pickle.dumps(results))


def calls(bench: Bench, loop: asyncio.AbstractEventLoop, tools: Path) -> Iterator[Result]:
    from toolmend.integrations.mcp import connect

    def adding(call: Any, read: Any = lambda result: result.content[0].text) -> Contender:
        return Contender(lambda given: call(ADD["name"], given), ARGUMENTS, ["5"] * 10, read)

    servers = {
        "The SDK's client, to the server": role("server", tools),
        "The SDK's client, through `toolmend serve`": gateway(tools),
        "The SDK's client, through FastMCP's proxy": role("proxy", tools),
    }
    with ExitStack() as stack:
        contenders = {label: adding(call) for label, call in clients(servers, loop, stack)}
        toolbox = stack.enter_context(connect({"server": entry(role("server", tools))}))
        contenders["`Toolbox.call`, to the server"] = adding(toolbox.call, lambda each: each.output)
        seconds = bench.race("an MCP call", contenders)
    bare, ours, theirs, library = seconds.values()
    share = (ours - bare) / (theirs - bare)
    yield Target("`toolmend serve`, a call", "time added, beside FastMCP's", share, at_most=0.5)
    yield Speedup("A call through a gateway", "FastMCP's proxy", ours, theirs)
    yield Speedup("An MCP call", "the MCP SDK's client", library, bare, charted=False)
    yield Table(
        "An MCP call",
        ["Route", "Time", "Beside the first"],
        [[label, duration(each), times(each / bare)] for label, each in seconds.items()],
        "The time from a call to its answer, over stdio, for a server on the MCP SDK that adds two "
        "numbers. FastMCP's proxy keeps one session open, which is its fastest form.",
    )


def searches(bench: Bench, loop: asyncio.AbstractEventLoop, tools: Path) -> Iterator[Result]:
    listed = json.loads(tools.read_text())
    wanted = listed[:: len(listed) // 4][:4]

    def searching(call: Any) -> Contender:
        def finds(tool: dict[str, Any]) -> bool:
            found = call("search_tools", {"query": f"{tool['name']} {tool['description']}"})
            return tool["name"] in found.content[0].text

        return Contender(finds, wanted, [True] * len(wanted))

    servers = {
        "`toolmend serve`": gateway(tools),
        "FastMCP, holding the tools itself": role("holder", tools),
    }
    with ExitStack() as stack:
        contenders = {label: searching(call) for label, call in clients(servers, loop, stack)}
        seconds = bench.race("a gateway's search", contenders)
    ours, theirs = seconds.values()
    yield Target("`toolmend serve`, a search", "speed beside FastMCP's", theirs / ours, at_least=10)
    yield Speedup("A gateway's search", "FastMCP", ours, theirs, charted=False)
    yield Table(
        "A gateway's search",
        ["Server", "Time"],
        [[label, duration(each)] for label, each in seconds.items()],
        f"`search_tools` for five of {len(listed):,} tools, by keywords, through the SDK's client "
        "over stdio. FastMCP is spared the server behind it, which its proxy would have to ask.",
    )


def server(tools: Path) -> None:
    import mcp_types as types
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server

    listed = types.ListToolsResult(tools=json.loads(tools.read_text()))

    async def list_tools(_context: Any, _params: Any) -> Any:
        return listed

    async def call_tool(_context: Any, params: Any) -> Any:
        return types.CallToolResult(content=[{"text": str(sum(params.arguments.values()))}])

    async def serve() -> None:
        adder = Server("adder", on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as (read, write):
            await adder.run(read, write, adder.create_initialization_options())

    asyncio.run(serve())


def proxy(tools: Path) -> None:
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport
    from fastmcp.server import create_proxy

    async def serve() -> None:
        async with Client(StdioTransport(**entry(role("server", tools)))) as client:
            await create_proxy(client).run_async(show_banner=False)

    asyncio.run(serve())


def holder(tools: Path) -> None:
    from fastmcp import FastMCP
    from fastmcp.server.transforms.search import BM25SearchTransform
    from fastmcp.tools import Tool

    held = [
        Tool(name=tool["name"], description=tool["description"], parameters=tool["inputSchema"])
        for tool in json.loads(tools.read_text())
    ]
    FastMCP(tools=held, transforms=[BM25SearchTransform()]).run(show_banner=False)


ROLES = {each.__name__: each for each in (measure, server, proxy, holder)}

if __name__ == "__main__":
    ROLES[sys.argv[1]](Path(sys.argv[2]))
