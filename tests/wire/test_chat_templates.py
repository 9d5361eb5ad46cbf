"""Our messages, rendered with the chat templates that the models' publishers wrote."""

import re
from random import Random

import pytest

from tests.replies.test_templates import environment, templates
from tests.routes.table import ROWS, check, make_tools, tagged
from tests.wire.histories import damage, make_history
from toolmend import Image, Toolbox, mend_history, tool
from toolmend._wire import find_rule

ASKED = [{"role": "user", "content": "Go"}]


def reject(message):
    raise ValueError(message)


@pytest.fixture(scope="module")
def with_tools():
    """The templates that show a request's tools, by name."""
    env = environment()
    env.globals["raise_exception"] = reject
    found = {}
    for family, source in templates():
        if "tools" in source:
            template = env.from_string(re.sub(r"\{%-? *(?:end)?generation *-?%\}", "", source))
            if "delete_files" in render(template, ASKED):
                found[family] = template
    assert len(found) > 40
    return found


TOOLS = Toolbox(make_tools([])).definitions("template")


def render(template, messages):
    """The prompt, or the words of the template's error."""
    try:
        return template.render(messages=messages, tools=TOOLS, add_generation_prompt=True)
    except Exception as error:
        return f"ERROR {error}"


def render_by_its_rules(template, messages):
    """As a client does: on an error that names a rule, mend with it and try again."""
    rules = set()
    while True:
        text = render(template, mend_history(messages, "template", rules=rules))
        if not text.startswith("ERROR") or (rule := find_rule(text)) in (None, *rules):
            return text
        rules.add(rule)


def converse(*replies):
    toolbox, messages = Toolbox(make_tools([])), list(ASKED)
    for reply in replies:
        messages += toolbox.handle(reply, messages, provider="template").messages
    return messages


def test_the_routes_table(ran):
    toolbox = Toolbox(make_tools(ran))
    for row in (row for row in ROWS.values() if not row.say.calls):
        ran.clear()
        ending = "cut_off" if row.say.cut_off else None
        outcome = toolbox.handle(row.say.text, ASKED, provider="template", ending=ending)
        check(row, (), ran, not all(result.ok for result in outcome.results))


def test_a_call_is_taken_out_of_the_text():
    _, reply, result = converse("Looking.\n" + tagged("get_waether", city="Oslo"))
    function = {"name": "get_weather", "arguments": {"city": "Oslo"}}
    call = {"id": result.pop("tool_call_id"), "type": "function", "function": function}
    assert reply == {"role": "assistant", "content": "Looking.", "tool_calls": [call]}
    assert result == {"role": "tool", "name": "get_weather", "content": "Rain in Oslo"}


def test_a_paused_reply_is_resumed(ran):
    toolbox = Toolbox([tool(make_tools(ran)[1], approval=True)])
    paused = toolbox.handle(tagged("delete_files", path="/tmp"), ASKED, provider="template")
    approvals = {paused.pending[0].id: True}
    [result] = toolbox.handle(ASKED + paused.messages, approvals=approvals).messages
    assert (result["name"], result["content"], len(ran)) == ("delete_files", "Deleted", 1)


@pytest.mark.parametrize("together", [False, True], ids=["in turn", "together"])
def test_nine_in_ten_render_each_call_once(with_tools, together):
    calls = [tagged("get_weather", city="Oslo"), tagged("get_weather", city="Rome")]
    messages = converse("".join(calls)) if together else converse(f"Looking.\n{calls[0]}", calls[1])
    if together:  # Six templates hold one call in a message, and three of them drop the others.
        messages = mend_history(messages, "template", rules={"one_call"})
    failed = {}
    for family, template in with_tools.items():
        text = render(template, messages)
        # Each city stands in its call and in its result.
        if [text.count(word) for word in ("Oslo", "Rome", "Rain in")] != [2, 2, 2]:
            failed[family] = text[-200:]
    assert len(failed) <= len(with_tools) / 10, failed


def test_damaged_histories_render_once_mended(with_tools):
    failed = {}
    for seed in range(6):
        random = Random(seed)
        messages = damage("chat", make_history("chat", random, 0.1), random)
        messages += [{"role": "system", "content": "Be brief."}, *ASKED]
        for family, template in with_tools.items():
            if (text := render_by_its_rules(template, messages)).startswith("ERROR"):
                failed[family] = text[:200]
    assert [*failed] == ["meetkai-functionary-medium-v3.2"], failed  # It takes arguments as text.


def test_the_model_is_told_of_an_image_that_it_cannot_see():
    def photograph():
        return Image(b"\x89PNG", "image/png")

    outcome = Toolbox([photograph]).handle(tagged("photograph"), provider="template")
    assert "can't be shown" in outcome.messages[-1]["content"]
