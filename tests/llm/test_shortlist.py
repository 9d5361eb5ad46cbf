import json

import pytest

from tests.data import public_data
from tests.support.protocols import Say
from tests.support.server import call
from toolmend import LLM, Tool, Toolbox, UnknownToolError
from toolmend.llm import LLMUsageError, StepLimitError

ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
OWN = ["search_tools", "call_tool"]
THINGS = ["invoice", "ticket", "photo", "lease", "recipe", "badge", "survey", "vehicle"]


def make(name, description):
    return Tool(name, description, ID, lambda id: f"{name} ran on {id}")


@pytest.fixture(scope="module")
def box():
    return Toolbox(
        make(f"{thing}.Action{n}", f"Acts on a {thing}.") for thing in THINGS for n in range(30)
    )


def user(text):
    return {"role": "user", "content": text}


def search(query, limit=None):
    return call("search_tools", query=query, limit=limit)


def call_the_best_found(request):
    name = request["messages"][-1]["content"].partition(":")[0]
    return call("call_tool", name=name, arguments={"id": "7"})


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
    best = [f"invoice_action{n}" for n in range(10)]
    assert first == second == third == [*OWN, "photo_action3", *best]


def test_matches_for_a_later_request_are_appended_once(server, llm, run, box):
    server.script("Shall I delete the photo?", "Done.")
    history = [*llm.run("Pay the invoice", box).messages, user("Yes, and the lease")]
    with pytest.raises(StepLimitError) as stopped:
        run(llm, history, box, max_steps=0)
    run(llm, stopped.value.result.messages, box)
    *given, added = server.requests[1]["messages"]
    assert (given, server.offered(1)) == (history, server.offered(0))
    assert all(name in added["content"] for name in ("call_tool", "lease.Action4", "photo.Action0"))


def test_tools_on_offer_are_not_appended(server, llm, box):
    server.script("Paid.", "Paid again.")
    history = [*llm.run("Pay the invoice", box).messages, user("Another invoice")]
    llm.run(history, box)
    assert server.requests[1]["messages"] == history


def test_the_cap_holds(server, box):
    server.script(search("lease", 20), "Done.")
    LLM("m", base_url=server.url, max_tools=4).run("invoice", box, pinned=[box["photo.Action29"]])
    assert server.offered(0) == server.offered(1) == [*OWN, "photo_action29", "invoice_action0"]


def test_a_tool_that_is_not_offered_may_be_called_by_name(server, llm, box):
    server.script(Say(calls=[(f"badge_action{n}", {"id": "7"}) for n in (9, 99)]), "Sorry.")
    assert [call.ok for call in llm.run("?", box).calls] == [True, False]
    assert server.offered() == OWN


def test_a_searchable_view_is_sent_as_it_is(server, llm, box):
    server.script(search("lease"), call_the_best_found, "Done.")
    result = llm.run("?", box.searchable(["photo.Action3"]))
    assert (result.calls[1].ok, server.offered()) == (True, [*OWN, "photo_action3"])


def test_the_users_own_search_tools_keeps_its_name(server, llm, box):
    server.script(call("search_tools", id="7"), call("search_tools_2", query="lease"), "Done.")
    result = llm.run("?", [*box, make("search_tools", "Searches the workshop.")])
    assert result.calls[0].output == "search_tools ran on 7"
    assert "lease.Action0" in result.calls[1].text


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
