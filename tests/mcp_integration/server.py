"""A real MCP server on either major version of the SDK, with 2,000 tools in pages.

Most tools are named `VERB_SERVICE_THING`, such as `archive_billing_invoice`. Each takes an `id` and
answers "NAME ran on ID". The first few, in SPECIAL, behave as real servers do on a bad day.
"""

import argparse
import itertools
import json
import socket
import sys
from importlib.metadata import version

import anyio
from mcp import types
from mcp.server.lowlevel import Server

VERBS = "get list create update delete archive restore export approve share"
SERVICES = "billing calendar payroll shipping support travel legal design sales research"
THINGS = (
    "invoice contract ticket report folder photo customer payment meeting comment budget "
    "survey receipt project badge vehicle playlist recipe warranty lease"
)
SPECIAL = {
    "add": "Adds the integers a and b.",
    "answer": "Answers with the MCP result that it is given.",
    "describe_process": "Tells the calls received so far.",
    "raise_error": "Answers with a protocol error that quotes the message.",
    "sleep": "Answers after some seconds.",
}
ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
PAIR = {
    "type": "object",
    "properties": {"a": {"type": "integer", "x-mcp-header": "A"}, "b": {"type": "integer"}},
    "required": ["a", "b"],
}
ANYTHING = {"type": "object", "additionalProperties": True}


def stdio_config(*options, **settings):
    """The entry of an `mcpServers` config that starts this server."""
    return {"command": sys.executable, "args": [__file__, *options], **settings}


def definitions():
    for name, description in SPECIAL.items():
        schema = PAIR if name == "add" else ANYTHING
        yield {"name": name, "description": description, "inputSchema": schema}
    for thing, service, verb in itertools.product(THINGS.split(), SERVICES.split(), VERBS.split()):
        description = f"{verb.title()} one {thing} of the {service} department."
        yield {"name": f"{verb}_{service}_{thing}", "description": description, "inputSchema": ID}


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def build(options):
    tools = list(itertools.islice(definitions(), options.tools))
    calls = []

    async def list_tools(_context, params):
        start = int(params.cursor) if params and params.cursor else 0
        end = start + options.page
        cursor = str(end) if end < len(tools) else None
        return types.ListToolsResult(tools=tools[start:end], nextCursor=cursor)

    async def call_tool(_context, params):
        calls.append(params.name)
        return types.CallToolResult.model_validate(await run(params.name, params.arguments or {}))

    async def run(name, arguments):
        match name:
            case "add":
                total = arguments["a"] + arguments["b"]
                return {**text(str(total)), "structuredContent": {"result": total}}
            case "answer":
                return arguments
            case "describe_process":
                return text(json.dumps({"calls": calls}))
            case "raise_error":
                raise ValueError(arguments["message"])
            case "sleep":
                await anyio.sleep(arguments["seconds"])
                return text("awake")
        return text(f"{name} ran on {arguments['id']}")

    if not version("mcp").startswith("1."):
        return Server("catalogue", on_list_tools=list_tools, on_call_tool=call_tool)

    def handler(function):
        async def handle(request):
            return types.ServerResult(await function(None, request.params))

        return handle

    server = Server("catalogue")
    server.request_handlers[types.ListToolsRequest] = handler(list_tools)
    server.request_handlers[types.CallToolRequest] = handler(call_tool)
    return server


async def serve_stdio(server):
    from mcp.server.stdio import stdio_server

    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


async def serve_http(server, token):
    """Prints its URL. Answers 401 without the bearer token."""
    import uvicorn
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
    from starlette.responses import Response

    manager = StreamableHTTPSessionManager(server)

    async def app(scope, receive, send):
        respond = manager.handle_request
        if token and (b"authorization", f"Bearer {token}".encode()) not in scope["headers"]:
            respond = Response(status_code=401)
        await respond(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    async with manager.run():
        config = uvicorn.Config(app, lifespan="off", log_level="critical", ws="none")
        await uvicorn.Server(config).serve([listener])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--tools", type=int, default=2000)
    parser.add_argument("--page", type=int, default=150)
    parser.add_argument("--token", help="serves HTTP, to those who send this")
    options = parser.parse_args()
    if options.token:
        anyio.run(serve_http, build(options), options.token)
    else:
        anyio.run(serve_stdio, build(options))
