import json

import pytest

from tests.data import public_data
from tests.support.protocols import Say
from tests.support.server import call
from toolmend import LLM, Tool, Toolbox, UnknownToolError
from toolmend.llm import LLMUsageError

ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
THINGS = ["invoice", "ticket", "photo", "lease", "recipe", "badge", "survey", "vehicle"]


def make(name, description):
    return Tool(name, description, ID, lambda id: f"{name} ran on {id}")


@pytest.fixture(scope="module")
def box():
    return Toolbox(
        make(f"{thing}.Action{n}", f"Acts on a {thing}.") for thing in THINGS for n in range(30)
    )


def search(query, limit=None):
    return call("search_tools", query=query, limit=limit)


def call_the_best_found(request):
    return call(request["messages"][-1]["content"].partition(":")[0], id="7")


def test_a_few_tools_are_all_offered(server, llm, box):
    server.script("Hi.")
    llm.run("?", list(box)[:40])
    assert len(server.offered()) == 40
    assert "search_tools" not in server.offered()


def test_the_model_finds_a_tool_and_calls_it(server, llm, run, box):
    server.script(search("lease"), call_the_best_found, "Done.")
    checked = []
    result = run(llm, "Pay the invoice", box, pinned=["photo.Action3"], before_call=checked.append)
    assert result.calls[1].output == "lease.Action0 ran on 7"
    assert [calling.tool_name for calling in checked] == ["lease.Action0"]
    first, second, third = map(server.offered, range(3))
    assert first == ["search_tools", "photo_action3", *(f"invoice_action{n}" for n in range(10))]
    assert second == third == [*first, *(f"lease_action{n}" for n in range(5))]


def test_a_later_run_offers_what_was_found_and_what_was_talked_about(server, llm, box):
    server.script(search("lease"), "Shall I delete the photo?", "Done.")
    history = llm.run("Hello", box).messages
    llm.run([*history, {"role": "user", "content": "Yes"}], box)
    assert server.offered()[:6] == server.offered(1)
    assert "photo_action0" in server.offered()


@pytest.mark.parametrize("cap", [128, 6])
def test_the_cap_holds_and_the_newest_finds_stay(server, box, cap):
    server.script(*(search(thing, 20) for thing in THINGS), "Done.")
    LLM("m", base_url=server.url, max_tools=cap).run("?", box, pinned=[box["photo.Action29"]])
    assert max(len(request["tools"]) for request in server.requests) == cap
    for number, thing in enumerate(THINGS, 1):
        assert server.offered(number)[:2] == ["search_tools", "photo_action29"]
        assert f"{thing}_action0" in server.offered(number)


def test_a_tool_called_by_name_joins_the_offer(server, llm, box):
    server.script(Say(calls=[("badge_action9", {}), ("badge_action99", {"id": "7"})]), "Sorry.")
    assert [call.ok for call in llm.run("?", box).calls] == [False, False]
    assert server.offered() == ["search_tools", "badge_action9"]


def test_the_users_own_search_tools_keeps_its_name(server, llm, box):
    server.script(call("search_tools", id="7"), call("search_tools_2", query="lease"), "Done.")
    result = llm.run("?", [*box, make("search_tools", "Searches the workshop.")])
    assert result.calls[0].output == "search_tools ran on 7"
    assert "lease_action0" in server.offered()


def test_pins_must_exist_and_fit(server, llm, box):
    with pytest.raises(UnknownToolError):
        llm.run("?", box, pinned=["fly"])
    with pytest.raises(LLMUsageError, match="pinned"):
        llm.run("?", box, pinned=box.names[:127])


def test_a_request_over_the_public_catalogue_is_small(server, llm):
    rows = public_data("tools.jsonl")
    server.script("Done.")
    llm.run("Set an alarm for 7:30", Toolbox(Tool(**row, function=dict) for row in rows))
    assert "alarm_1_add_alarm" in server.offered()
    assert server.sizes[0] < 0.02 * len(json.dumps(rows))


def test_a_tool_is_found_among_the_2000_of_an_mcp_server(server, llm):
    pytest.importorskip("mcp")
    from tests.mcp_integration.server import stdio_config
    from toolmend.integrations.mcp import connect

    server.script(search("archive a warranty in shipping"), call_the_best_found, "Done.")
    with connect({"mcpServers": {"office": stdio_config()}}) as tools:
        assert len(tools) == 2000
        result = llm.run("Put number 7 away", tools)
    assert result.calls[1].text == "archive_shipping_warranty ran on 7"
    assert not any("archive_shipping_warranty" in name for name in server.offered(0))
    assert len(server.offered()) <= 16
