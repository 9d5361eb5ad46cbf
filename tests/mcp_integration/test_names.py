"""A name means the same whichever servers are up."""

import pytest

from tests.mcp_integration.raw_server import entry, find, tool
from toolmend import Toolbox
from toolmend.integrations.mcp import connect

TOOLS = [tool("drop_table"), tool("delete_product"), tool("old_drop_table"), tool("list_rows")]


@pytest.fixture(scope="module", params=["up", "down"])
def toolboxes(request):
    other = entry(tools=TOOLS[:2]) if request.param == "up" else {"command": "no-such-program"}
    with connect({"prod": entry(tools=TOOLS), "staging": other, "prod_old": other}) as toolbox:
        yield toolbox, toolbox.only(lambda each: each.server == "prod"), Toolbox(toolbox)


@pytest.mark.parametrize(
    "name",
    [
        "drop_table",
        "functions.DropTable",
        "delete_product",
        "staging__drop_table",
        "prod_old__drop_table",
    ],
)
def test_a_name_without_the_server_never_means_its_tool(toolboxes, name):
    for toolbox in toolboxes:
        assert getattr(find(toolbox, name), "server", None) != "prod"


@pytest.mark.parametrize("name", ["prod.drop_table", "prod_drop_table", "mcp__prod__drop_table"])
def test_the_server_may_be_spelt_in_any_way(toolboxes, name):
    for toolbox in toolboxes:
        assert toolbox.resolve(name).name == "prod__drop_table"


def test_a_bare_name_is_taken_only_when_no_server_is_missing(toolboxes):
    whole = toolboxes[0]
    expected = None if whole.failures else "prod__list_rows"
    assert [getattr(find(each, "list_rows"), "name", None) for each in toolboxes] == [expected] * 3
    assert find(whole, "old_drop_table") is None  # It is destructive.
