"""Runs `toolmend serve`, and talks to it through the SDK's client, from sync tests."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial

TOKEN = "gateway-0123456789abcdef"
ERAS = {"handshake": "legacy", "stateless": "auto"}


def command(folder, servers, *options):
    config = folder / "mcp.json"
    config.write_text(json.dumps({"mcpServers": servers}), "utf-8")
    return [sys.executable, "-m", "toolmend", "serve", str(config), *options]


@contextmanager
def http_gateway(command, token=""):
    """The process, with its `url` and what it said first, `log`."""
    env = {**os.environ, "TOOLMEND_GATEWAY_TOKEN": token}
    arguments = [*command, "--http", "--port", "0"]
    with subprocess.Popen(arguments, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.log = ""
            while not (found := re.search(r"Serving at (\S+)", process.log)):
                line = process.stderr.readline()
                assert line, process.log
                process.log += line
            process.url = found[1]
            yield process
        finally:
            process.terminate()


class Client:
    def __init__(self, portal, sdk, changes):
        self.portal, self.sdk, self.changes = portal, sdk, changes

    def tools(self):
        listed = self.portal.call(self.sdk.list_tools).tools
        return {tool.name: wire(tool) for tool in listed}

    def start(self, name, arguments=None, **options):
        return self.portal.start_task_soon(partial(self.sdk.call_tool, name, arguments, **options))

    def call(self, name, arguments=None, **options):
        return wire(self.start(name, arguments, **options).result())

    def text(self, name, arguments=None):
        result = self.call(name, arguments)
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    def json(self, name, arguments=None):
        return json.loads(self.text(name, arguments))

    def refusal(self, name, arguments=None):
        result = self.call(name, arguments)
        assert result["isError"]
        return result["content"][0]["text"]


def wire(model):
    """Without what the protocol's newer era adds to every result."""
    fields = model.model_dump(by_alias=True, mode="json", exclude_unset=True)
    fields.pop("resultType", None)
    if meta := fields.pop("_meta", None):
        meta.pop("io.modelcontextprotocol/serverInfo", None)
    return {**fields, "_meta": meta} if meta else fields


@contextmanager
def connected(target, era, token=""):
    """`target` is a URL or a command."""
    import httpx2
    import mcp
    from anyio.from_thread import start_blocking_portal
    from mcp.client.streamable_http import streamable_http_client

    changes = []

    async def note(message):
        if isinstance(message, mcp.types.ToolListChangedNotification):
            changes.append(message)

    with start_blocking_portal() as portal, ExitStack() as stack:

        def enter(manager):
            return stack.enter_context(portal.wrap_async_context_manager(manager))

        if isinstance(target, str):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            http = enter(httpx2.AsyncClient(headers=headers, timeout=60))
            server = streamable_http_client(target, http_client=http)
        else:
            server = mcp.StdioServerParameters(command=target[0], args=target[1:], env=os.environ)
        sdk = enter(mcp.Client(server, mode=ERAS[era], message_handler=note))
        assert (sdk.protocol_version == "2026-07-28") == (era == "stateless")
        if era == "stateless":
            enter(sdk.listen(tools_list_changed=True))
        yield Client(portal, sdk, changes)
