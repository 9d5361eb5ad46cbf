import subprocess
import sys
from importlib import metadata
from inspect import signature

import pytest

from tests.crewai_integration.crew import kickoff, on, recorder
from toolmend import ToolmendError
from toolmend.integrations.crewai import ToolUsage, install, uninstall

# isort: split
from crewai.agent.core import AgentExecutor
from crewai.agents.step_executor import StepExecutor
from crewai.hooks import before_tool_call
from crewai.utilities import agent_utils, tool_utils


def everything():
    """What each name of CrewAI's modules and executors stands for."""
    modules = [each for name, each in sys.modules.items() if name.split(".")[0] == "crewai"]
    holders = [*modules, AgentExecutor, StepExecutor]
    return {(each, name): id(value) for each in holders for name, value in vars(each).items()}


def test_install_is_idempotent_and_uninstall_restores_everything():
    uninstall()
    plain = everything()
    install()
    patched = everything()
    install()
    assert everything() == patched != plain
    uninstall()
    uninstall()
    assert everything() == plain


def test_uninstall_brings_crewais_behaviour_back():
    uninstall()
    ran = []
    kickoff("text", [recorder("lock_account", ran)], ("unlock_account", on("7")))
    assert ran == [("lock_account", "7")]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: m.delattr(agent_utils, "execute_single_native_tool_call"), "no attribute"),
        (lambda m: m.setattr(agent_utils, "extract_tool_call_info", lambda: 0), "no tool_call"),
        (lambda m: m.delattr(ToolUsage.__bases__[1], "_remember_format"), "_remember_format"),
        (lambda m: m.setattr(metadata, "version", lambda name: "1.14.7"), "version is 1.14.7"),
        (lambda m: m.setattr(metadata, "version", lambda name: "2.0.0a1"), "version is 2.0.0a1"),
    ],
)
def test_an_unknown_crewai_is_left_unchanged(change, reason):
    uninstall()
    with pytest.MonkeyPatch.context() as monkeypatch:
        change(monkeypatch)
        before = everything()
        with pytest.raises(ToolmendError, match=reason):
            install()
        assert everything() == before


def test_a_guard_that_would_stop_matching_is_an_error():
    uninstall()
    before_tool_call(tools=["删除"])(lambda context: False)
    with pytest.raises(ToolmendError, match="after install"):
        install()


def test_importing_toolmend_does_not_import_crewai():
    program = (
        "import sys, toolmend.integrations.crewai; from toolmend import ToolUsage;"
        "sys.exit('crewai' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_class_takes_crewais_parameters():
    theirs = signature(ToolUsage.__bases__[1]).parameters
    assert list(signature(ToolUsage).parameters) == [*theirs, "drop_undeclared", "ending"]


def test_the_class_alone_reads_the_reply_as_it_was_written(monkeypatch):
    uninstall()
    monkeypatch.setattr(tool_utils, "ToolUsage", ToolUsage)
    ran = []
    tools = [recorder("删除", ran), recorder("查询", ran), recorder("Show It", ran)]
    calls = [("show_it", '{"id": "/srv/da'), ("show_it", "{'id': None}"), ("查询", on("7"))]
    kickoff("text", tools, *calls)
    assert ran == [("Show It", None), ("查询", "7")]
