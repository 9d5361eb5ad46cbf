"""The manual's example, and the demo."""

import subprocess
import sys

import pytest

from tests.data import ROOT
from tests.docs import run_page
from tests.routes.table import tagged


def test_another_framework_comes_in_through_the_proxy(servers):
    pytest.importorskip("agents")
    servers.script(tagged("GetWeather", city="Oslo"), lambda sent: sent["input"][-1]["output"])
    names = run_page("docs/proxy.md", base_url=f"{servers.url}/v1")
    assert names["result"].final_output == "Rain in Oslo"


def test_the_demo_mends_a_stream():
    shown = subprocess.check_output([sys.executable, ROOT / "examples/proxy.py"], text=True)
    direct, proxied = shown.split("Through the proxy")
    assert "<tool_call>" in direct
    assert "<tool_call>" not in proxied
    assert 'get_weather {"city": "Oslo", "days": 3}' in proxied
