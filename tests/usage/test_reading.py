import pytest

from tests.data import cases
from tests.support.crewai_fakes import Model, Recorder, usage_of, use
from toolmend import (
    InstructorToolCalling,
    ParseError,
    Toolbox,
    ToolCalling,
    ToolUsage,
    ToolUsageError,
    UnknownToolError,
)

RESTATED = '{"tool_name": "lock_account", "arguments": {"id": "7"}}'


@pytest.fixture
def tools():
    return [Recorder("lock_account"), Recorder("Close Account")]


def test_the_action_is_resolved_parsed_and_bound(tools):
    calling = usage_of(tools, "close_acount", "{id: 7,}").parse_tool_calling("")
    assert calling == ToolCalling(tool_name="Close Account", arguments={"id": "7"})


@pytest.mark.parametrize(
    "reply",
    [
        'Thought: do it\nAction: lock_account\nAction Input: {"id": "7"}',
        '<tool_call>{"name": "lock_account", "arguments": {"id": 7}}</tool_call>',
        '[lock_account(id="7")]',
    ],
)
def test_without_an_action_the_text_is_read(tools, reply):
    assert ToolUsage(tools=tools).parse_tool_calling(reply).arguments == {"id": "7"}


def test_the_model_is_told_that_only_its_first_call_ran(tools):
    usage = ToolUsage(tools=tools)
    text = usage.use(usage.parse_tool_calling('[lock_account(id="1"), lock_account(id="2")]'), "")
    assert tools[0].ran == [{"id": "1"}]
    assert "Only the first call" in text


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("unlock_account", '{"id": "7"}', "lock_account"),
        ("lock_account", '{"id": "7', "cut off"),
        ("lock_account", '{"id": "7", "dry_run": true}', "dry_run"),
        ("lock_account", '{"id": "7", "notes": "x"}', "notes"),
        ("lock_account", "", "`id` is missing"),
        (None, "{}", "no tool name"),
    ],
)
def test_refusals_say_what_to_fix_and_never_reach_the_second_model(tools, name, arguments, advice):
    model = Model(RESTATED)
    error = usage_of(tools, name, arguments, function_calling_llm=model).parse_tool_calling("")
    assert isinstance(error, ToolUsageError)
    assert advice in error.message
    assert model.requests == []


def test_text_without_a_call_is_refused(tools):
    assert "Action Input:" in ToolUsage(tools=tools).parse_tool_calling("Hello").message


@pytest.mark.parametrize(
    "answer", [RESTATED, '{"id": 7}', ToolCalling(tool_name="lock_account", arguments={"id": "7"})]
)
def test_a_second_model_restates_prose(tools, answer):
    model = Model(answer)
    usage = usage_of(tools, "lock_account", "number seven", function_calling_llm=model)
    calling = usage.parse_tool_calling("")
    assert calling == InstructorToolCalling(tool_name="lock_account", arguments={"id": "7"})
    assert "number seven" in model.requests[0][-1]["content"]


@pytest.mark.parametrize(
    "text", ["Freeze my account, number 7", "Use lock_account.", "Action: Lock Account\nnumber 7"]
)
def test_a_second_model_chooses_where_no_other_tool_is_named(tools, text):
    usage = ToolUsage(tools=tools, function_calling_llm=Model(RESTATED))
    assert usage.parse_tool_calling(text).tool_name == "lock_account"


def test_a_blank_reply_is_not_restated(tools):
    usage = ToolUsage(tools=tools, function_calling_llm=Model(RESTATED))
    assert isinstance(usage.parse_tool_calling(" "), ToolUsageError)


def test_the_second_model_is_told_its_mistake(tools):
    model = Model(RESTATED.replace('"id"', '"note"'), RESTATED)
    usage = ToolUsage(tools=tools, function_calling_llm=model)
    assert usage.parse_tool_calling("Please lock account seven").arguments == {"id": "7"}
    assert "`id` is missing" in model.requests[1][-1]["content"]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Action: Close Account\nAction Input: number seven", RESTATED),
        ("I will use unlock_account on number seven", RESTATED),
        ("I will unlock account seven", RESTATED),
        ("Use close_account on number seven", RESTATED),
        ("Action: launch rocket\nnumber seven", RESTATED),
        ("Please lock account seven", RESTATED[:-4]),
        ("Please lock account seven", "I can't tell."),
    ],
)
def test_the_second_models_answer_is_checked_a_bounded_number_of_times(tools, text, answer):
    model = Model(answer)
    usage = ToolUsage(tools=tools, function_calling_llm=model)
    assert isinstance(usage.parse_tool_calling(text), ToolUsageError)
    assert len(model.requests) == 3


def test_a_failing_second_model_leaves_the_refusal(tools):
    usage = ToolUsage(tools=tools, function_calling_llm=Model())
    assert "No tool call was found" in usage.parse_tool_calling("Hello").message


def test_the_second_model_sees_a_few_tools_of_many(tools):
    model = Model(RESTATED)
    many = [*(Recorder(f"report_{number}") for number in range(500)), *tools]
    usage = ToolUsage(tools=many, function_calling_llm=model)
    assert usage.parse_tool_calling("Please lock account seven").tool_name == "lock_account"
    assert "lock_account" in model.requests[0][0]["content"]
    assert len(model.requests[0][0]["content"]) < 9000


@pytest.mark.parametrize("case", cases("names"), ids=lambda case: case["id"])
def test_select_tool(case):
    usage = ToolUsage(tools=[Recorder(name) for name in case["tools"]])
    try:
        selected = usage._select_tool(case["asked"]).name
    except UnknownToolError:
        selected = None
    assert selected == case["expect"]


def test_validate_tool_input():
    usage = ToolUsage(tools=[])
    assert usage._validate_tool_input(None) == {}
    assert usage._validate_tool_input("{'a': None}") == {"a": None}
    for bad in (" ", 5, "[1]", '{"a": "b'):
        with pytest.raises(ParseError, match="must be a valid dictionary"):
            usage._validate_tool_input(bad)


def test_the_same_tools_are_rendered_once_and_a_changed_list_is_noticed():
    rendered = []

    class Counting(Recorder):
        @property
        def formatted_description(self):
            rendered.append(self.name)
            return f"About {self.name}"

    tools = [Counting("a"), Counting("Big B")]
    for _ in range(2):
        assert ToolUsage(tools=list(tools)).tools_description == "About a\nAbout Big B"
    assert rendered == ["a", "Big B"]
    tools[0] = Counting("c")
    assert ToolUsage(tools=tools).tools_names == "c, big_b"
    assert use(tools, "c", "{id: 1}") == "c ran on 1"


def test_one_instance_notices_a_removed_or_renamed_tool(tools):
    usage = usage_of(tools, "lock_account", "{id: 1}")
    calling = usage.parse_tool_calling("")
    tools[0].name = "freeze_account"
    assert "no tool named" in usage.use(calling, "")
    assert usage._select_tool("freeze_account") is tools.pop(0)
    with pytest.raises(UnknownToolError):
        usage._select_tool("freeze_account")


@pytest.mark.parametrize("container", [list, iter, Toolbox])
def test_plain_functions_in_any_container(container):
    def add(a: int, b: int = 1):
        """Adds."""
        return {"sum": a + b}

    assert use(container([add]), "Add", "a='2'") == '{"sum":3}'
    assert "Adds." in ToolUsage(tools=container([add]))._render()


def test_tools_are_required():
    with pytest.raises(TypeError, match="tools="):
        ToolUsage([print])
