"""Streams one reply of a scripted model to OpenAI's SDK: directly, then through the proxy."""

import json
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from openai import DefaultHttpxClient, OpenAI

from toolmend import Toolbox

REPLY = (
    "Let me look up the forecast. "
    "<tool_call>{'name': 'GetWeather', 'arguments': {'city': 'Oslo', 'days': '3',}}</tool_call>"
)


def get_weather(city: str, days: int = 1) -> str:
    """Gives the forecast for a city."""
    return f"Rain in {city}"


class ScriptedModel(BaseHTTPRequestHandler):
    """Leaves its call in the text, as a server does that can't parse it."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        choices = [{"delta": {"content": token}} for token in re.findall(".{1,4}", REPLY)]
        for choice in [*choices, {"delta": {}, "finish_reason": "stop"}]:
            self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
            time.sleep(0.02)
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


def show_stream(base_url):
    client = OpenAI(
        base_url=base_url, api_key="any", http_client=DefaultHttpxClient(trust_env=False)
    )
    stream = client.chat.completions.create(
        model="scripted",
        messages=[{"role": "user", "content": "Will it rain in Oslo in the next three days?"}],
        tools=Toolbox([get_weather]).definitions("chat"),
        stream=True,
    )
    calls = []
    print("text      ", end="")
    for chunk in stream:
        print(chunk.choices[0].delta.content or "", end="", flush=True)
        calls += [call.function for call in chunk.choices[0].delta.tool_calls or ()]
    print("\ncalls    ", ", ".join(f"{call.name} {call.arguments}" for call in calls) or "none")


if __name__ == "__main__":
    model = HTTPServer(("127.0.0.1", 0), ScriptedModel)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{model.server_port}/v1"
    print("\nA stream from a scripted model server, directly:\n")
    show_stream(url)
    print(f"\nThrough the proxy, which `toolmend proxy {url}` starts:\n")
    command = [sys.executable, "-m", "toolmend", "proxy", url, "--port=0"]
    proxy = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        if not (first_line := proxy.stdout.readline()):
            sys.exit(proxy.stderr.read())
        show_stream(first_line.split()[2])
        print("proxy    ", proxy.stderr.readline())
    finally:
        proxy.terminate()
        proxy.communicate()
