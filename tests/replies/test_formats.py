"""Replies as models write them, format by format. The expected results are model-labelled."""

import pytest

from tests.data import cases
from toolmend import ParseError, ToolCalling, extract_calls
from toolmend.parsing.replies import find_calls, first_action

CALL = '{"name": "get_tides", "arguments": {"port": "Cork"}}'
ARGUMENTS = '{"port": "Cork"}'
TIDES = ("get_tides", {"port": "Cork"})


def found(text):
    return [call[:2] for call in find_calls(text)]


def fill(text):
    return text.replace("$CALL", CALL).replace("$ARGS", ARGUMENTS)


@pytest.mark.parametrize("case", cases("replies"), ids=lambda case: case["id"])
def test_case(case):
    if case["kind"] == "cut_off_call":
        with pytest.raises(ParseError) as refusal:
            extract_calls(case["text"])
        assert refusal.value.kind == "truncated"
    else:
        expected = [
            ToolCalling(tool_name=c["name"], arguments=c["arguments"]) for c in case["expect"]
        ]
        assert extract_calls(case["text"]) == expected


@pytest.mark.parametrize(
    "text",
    [
        "```\nThought: look\nAction: get_tides\nAction Input: $ARGS\n```",
        "Thought: look\r\nAction: get_tides\r\nAction Input: $ARGS\r\nObservation:",
        "Thought: I need it. Action: get_tides Action Input: $ARGS",
        "Thought 1: look\nAction 1: get_tides\nAction 1 Input: $ARGS\nObservation 1: low",
        "**Action**: `get_tides`\n\n**Action Input**: `$ARGS`",
        "### Action:\nget_tides\n\n### Action Input:\n$ARGS",
        "- Action: get\\_tides\n- Action Input: $ARGS",
        "Action：get_tides\nAction Input：$ARGS",
        "Action: get_tides\nAction Input: port='Cork'",
        "Action: get_tides\nAction Input: get_tides(port='Cork')",
        'Action: get_tides\nAction Input: {"port": "Cork"\nObservation: {"low": 4}',
        "Action: get_tides\nAction Input: $ARGS\nFinal Answer: Low at four.",
        "Action: get_tides\nAction Input: $ARGS Observation: {'low': 4}",
        "Action: get_tides\n$ARGS",
        "ACTION: [get_tides]\nACTION INPUT: $ARGS",
        "action: get_tides\naction input: $ARGS",
        "Action:get_tides(port='Cork')",
        "Since I can't run the model, looking it up:\n<tool_call>$CALL</tool_call>",
        "Now searching for an example of a port:\n<tool_call>$CALL</tool_call>",
        "<response>$CALL</response>",
        "Action: get_tides\nInput: $ARGS",
        "Thought: look\nAction: get_tides(port='Cork')",
        'Thought: look\nAction: {"action": "get_tides", "action_input": $ARGS}',
        'Thought: I can\'t give a "Final Answer:" yet.\nAction: get_tides\nAction Input: $ARGS',
        "Thought: I should not call it twice\nAction: get_tides\nAction Input: $ARGS",
        "Thought: I need a port, for example Cork\nAction: get_tides\nAction Input: $ARGS",
        "Action: wipe\nAction Input: {oops\nFinal Answer: no\n</think>\nAction: get_tides\n"
        "Action Input: $ARGS",
        "Let me check <tool_call>$CALL</tool_call>",
        "Let me see what the example looks like:\n<tool_call>$CALL</tool_call>",
        "```xml\n<tool_call>\n$CALL\n</tool_call>\n```",
        "<tool_call>\n```json\n$CALL\n```\n</tool_call>",
        "<tool_call>\n<tool_call>\n$CALL}\n</tool_call>",
        "<tool_call>{'arguments': {'port': 'Cork'}, 'name': 'get_tides'}</tool_call><|im_end|>",
        "<tool_call>get_tides(port='Cork')</tool_call>",
        "<tool_call>get_tides\n$ARGS</tool_call>",
        "<tools>\n$CALL\n</tools>",
        "$CALL\n</tool_call>",
        "$CALL\n$CALL",
        "<tool_call>$CALL</tool_call>\n$CALL\n</tool_call>",
        "<tool_call>$CALL</tool_call>\nTool output: a\n<tool_call>{}</tool_call>",
        "<tool_call>$CALL</tool_call><|im_end|>\n<|im_start|>assistant\n[wipe(disk=1)]",
        '<dots_function_call>\n<invoke name="get_tides">\n<parameter name="port">\nCork\n'
        "</parameter>\n</invoke>\n</dots_function_call>",
        '<|open|>call tool="get_tides" index="1"<|sep|><|open|>json type="object"<|sep|>$ARGS'
        "<|close|>json<|sep|><|close|>call<|sep|>",
        "On it function call<|role_sep|>\n$CALL",
        '{"toolName": "get_tides", "inputs": $ARGS}',
        "I will send:\n```json\n$CALL\n```\n<tool_call>$CALL</tool_call>",
        "The `<think>` tag aside, here goes.\n<tool_call>$CALL</tool_call>",
        "Try <tool_call>{name}</tool_call>\nyes.\n</think>\n<tool_call>$CALL</tool_call>",
        "```python\nx = 1\n```\nNow the tides.\n<tool_call>$CALL</tool_call>",
        "The smiley :-( and f(x stay open.\n<tool_call>$CALL</tool_call>",
        "<TOOLCALL>[$CALL]</TOOLCALL>",
        "<|tool_call|>[$CALL]",
        "[THINK][TOOL_CALLS]wipe[ARGS]{}[/THINK][TOOL_CALLS]get_tides[ARGS]$ARGS",
        "[TOOL_CALLS] get_tides $ARGS",
        "[TOOL_CALLS][$CALL][TOOL_RESULTS]{}[/TOOL_RESULTS][TOOL_CALLS]wipe{}",
        '<|python_tag|>get_tides.call(port="Cork")<|eom_id|>',
        "<|python_tag|>$CALL<|eom_id|><|start_header_id|>ipython<|end_header_id|>\n\n[wipe(a=1)]",
        "<|python_start|>[get_tides(port='Cork')]<|python_end|><|eot|>",
        "<function=get_tides$ARGS</function>",
        "<function=get_tides $ARGS></function>",
        "<function=get_tides>($ARGS)</function>",
        '<function=get_tides":$ARGS</function>',
        "<function=get_tides>$ARGS<function>",
        "<function=get_tides><parameter=port>Cork</parameter></function>",
        "<function=get_tides>\r\n<parameter=port>\r\nCork\r\n</parameter>\r\n</function>",
        "<tool_call>\n<function=get_tides>\n<parameter=port>\nCork\n</function>\n</tool_call>",
        "<tool_call>\n<function=get_tides>\n<parameter=port>\nCork\n</parameter>\n</tool_call>",
        '<minimax:tool_call>\n<invoke name="get_tides">\n<parameter name="port">Cork</parameter>\n'
        "</invoke>\n</minimax:tool_call>",
        '<｜DSML｜ calls>\n<｜DSML｜ invoke name="get_tides">\n<｜DSML｜ parameter name="port" '
        'string="true">Cork</｜DSML｜ parameter>\n</｜DSML｜ invoke>\n</｜DSML｜ calls>',
        '<｜DSML｜invoke name="get_tides">\n$ARGS\n</｜DSML｜invoke>',
        "<|tool▁calls▁begin|><|tool▁call▁begin|>get_tides<|tool▁sep|>$ARGS<|tool▁call▁end|>",
        "<|tool_calls_begin|><|tool_call_begin|>get_tides<|tool_sep|>$ARGS<|tool_call_end|>",
        "<|tool_call_begin|>get_tides:12<|tool_call_argument_begin|>$ARGS",
        " to=functions.get_tides<|channel|>commentary json<|message|>$ARGS<|call|>",
        "<|channel|>analysis to=functions.get_tides code<|message|>$ARGS<|call|>",
        "<|channel|>commentary to=functions.get_tides<|message|>$ARGS<|call|><|start|>functions."
        "get_tides to=assistant<|channel|>commentary<|message|>{}<|end|><|start|>assistant"
        "<|channel|>commentary to=functions.wipe<|message|>{}<|call|>",
        "analysisMaybe:\n[wipe(a=1)]\nNo.assistantcommentary to=functions.get_tides json$ARGS",
        '<|channel>thought\n[wipe(a=1)]\n<channel|><|tool_call>call:get_tides{port:<|"|>Cork<|"|>}',
        "call:get_tides{port:<escape>Cork<escape>}",
        "`$CALL`",
        "```python\n$CALL\n```",
        '{"tool": "get_tides", "args": $ARGS}',
        '{"function": "get_tides", "parameters": $ARGS}',
        '{"type": "tool_use", "id": "t1", "name": "get_tides", "input": $ARGS}',
        '{"functionCall": {"name": "get_tides", "args": $ARGS}}',
        '{"role": "assistant", "content": null, "function_call": $CALL}',
        '{"thought": "Look it up.", "tool\\_name": "get\\_tides", "parameters": $ARGS}',
        '{name: "get_tides", arguments: {port: "Cork"}}',
        "1. Thought: look\n2. Action: get_tides\n3. Action Input: $ARGS",
        "Action: get_tides()\nAction Input: $ARGS",
        "Thought: Should I call it?\nAction: get_tides\nAction Input: $ARGS",
        "Action: get_tides\nAction Input: $ARGS\nobservation: ok\nAction: wipe\nAction Input: {}",
        "Action: get_tides\nAction Input: $ARGS\n# Observation\nok\nAction: wipe\nAction Input: {}",
        "Action: get_tides\nAction Input: $ARGS\nObservation - ok\nAction: wipe\nAction Input: {}",
        "Action: get_tides\nAction Input: $ARGS\n<observation>ok\nAction: wipe\nAction Input: {}",
        "Use the <think> tag wisely.\n<tool_call>$CALL</tool_call>",
        "<think>Go.</think><tool_call>$CALL</tool_call>\n</think>",
        "<tool_call>\\n$CALL\\n</tool_call>",
        '<tool_call name="get_tides">$ARGS</tool_call>',
        "<tool_call>get_tides: $ARGS</tool_call>",
        "<function>get_tides$ARGS</function>",
        "<function/get_tides>$ARGS</function>",
        "[TOOL_REQUEST]$CALL[END_TOOL_REQUEST]",
        "get_tides[ARGS]$ARGS",
        "get_tides$ARGS",
        "functions.get_tides:0$ARGS",
        "commentary to=functions.get_tides json$ARGS",
        "function<｜tool▁sep｜>get_tides\n```json\n$ARGS\n```",
        "<function=get_tides>\n  <parameter=port>\n  Cork\n  </parameter>\n</function>",
        '{"thought": "Look.", "action": $CALL}',
        '{"function_name": "get_tides", "function_args": $ARGS}',
    ],
)
def test_one_call(text):
    assert found(fill(text)) == [TIDES]


@pytest.mark.parametrize(
    "text",
    [
        "<tool_call>$CALL</tool_call><tool_call>$CALL</tool_call>",
        "<tool_call>\n$CALL\n$CALL\n</tool_call>",
        "<tool_call>$CALL\n<tool_call>$CALL",
        "<|python_tag|>$CALL; $CALL",
        "$CALL, $CALL",
        "[TOOL_CALLS]get_tides$ARGSget_tides$ARGS",
        "[TOOL_CALLS]get_tides$ARGS, get_tides$ARGS",
    ],
)
def test_a_call_made_twice_runs_twice(text):
    assert found(fill(text)) == [TIDES, TIDES]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "ping"}</tool_call>',
        '<tool_call>{"name": "ping", "arguments": null}</tool_call>',
        '<tool_call>{"name": "ping", "arguments": ""}</tool_call>',
        "<tool_call>ping</tool_call>",
        "<function=ping></function>",
        "<|tool_call_begin|>functions.ping:0<|tool_call_argument_begin|><|tool_call_end|>",
        "<|tool_call>call:ping{}<tool_call|>",
        "Action: ping\nAction Input: None",
        "Action: ping\nAction Input:\nObservation: pong",
    ],
)
def test_no_arguments(text):
    assert found(text) == [("ping", {})]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Thought: done\nAction: None\nAction Input: None\nFinal Answer: Low at four.",
        "Thought: done\nAction: Final Answer\nAction Input: Low at four.",
        'Action:\n```json\n{"action": "Final Answer", "action_input": "Low at four."}\n```',
        "Minutes\nDecision: buy a boat\nAction: Maria",
        "Situation: a leak.\nAction: called the plumber.\nResult: dry floor.",
        "Final Answer: Send this:\n<tool_call>$CALL</tool_call>",
        "Write `<tool_call>$CALL</tool_call>` to call it.",
        "Calls go between <tool_call> and </tool_call>",
        "The opening tag is <tool_call>",
        "<tool_call> is the tag that Hermes uses.",
        "Llama writes <function=name>{...}</function> for custom tools.",
        "Harmony has <|channel|> and <|message|> tokens.",
        '```python\nreply = """\n<tool_call>$CALL</tool_call>\n"""\n```',
        "<tool_call></tool_call>",
        "[TOOL_CALLS][]",
        "<thinking>\n$CALL\n</thinking>\nNo need.",
        "<|channel|>analysis<|message|>Perhaps:\n$CALL",
        "<|channel|>final<|message|>$CALL<|return|>",
        '{"name": "Ada", "age": 36}',
        '{"name": "Ada"}',
        '[{"name": "Ada", "role": "admin"}, {"name": "Bo", "role": "guest"}]',
        '{"name": "Llama", "parameters": "8B"}',
        '{"name": "resnet", "parameters": {"depth": 50}, "accuracy": 0.76}',
        '{"name": "Low Pass Filter", "parameters": {"hz": 50}}',
        '{"name": "build", "args": ["--release"]}',
        '{"name": "get_tides", "description": "Tides.", "parameters": {"port": "string"}}',
        '{"type": "function", "function": {"name": "f", "parameters": {"type": "object", '
        '"properties": {}}}}',
        '{"log": [$CALL], "count": 1}',
        "{\"answer\": \"Use:\\n<tool_call>{'name': 'f', 'arguments': {}}</tool_call>\"}",
        '{"name": "Ada", "bio": "Born in Lond',
        '{"total": 2 * 3, ...}',
        "```js\nconst call = $CALL;\n```",
        "payload = $CALL",
        "> <tool_call>$CALL</tool_call>",
        '{"name": "f", "parameters": {"type": "dict", "properties": {}}}',
        '{"name": "none", "arguments": {}}',
        'requests_total{job="api"}',
        "functools[0] is a module.",
    ],
)
def test_no_call(text):
    assert found(fill(text)) == []


@pytest.mark.parametrize(
    "text",
    [
        "Action: get_tides\nAction Input: $ARGS\n\nI will wait for the result.",
        "Observation: the port is Cork.\nThought: look\nAction: get_tides\nAction Input: $ARGS",
        "<tool_call>$CALL</tool_call>\nThat replaces:\n```python\nget_tides(days=3)\n```",
        "Thought: maybe\nwipe(disk=1)\nbut no.\nAction: get_tides\nAction Input: $ARGS",
        "Checking disk usage:\n<tool_call>$CALL</tool_call> One moment.",
        "<tool_call>$CALL</tool_call>\nThe call was:\n```json\n$CALL\n```",
        "For example:\n<tool_call>{...}</tool_call>\nNow do it.\n<tool_call>$CALL</tool_call>",
        "<|tool_call_start|>[get_tides(port='Cork')]<|tool_call_end|>Checking.",
        "Here is the call: $CALL",
        "I'll use $CALL",
        "\ufeff$CALL\n\nThat should fetch them.",
        "Write Action: get_tides Action Input: $ARGS to use a tool.",
        "For example:\n\nAction: get_tides\nAction Input: $ARGS",
        "Qwen emits <tool_call>$CALL</tool_call> when it wants a tool.",
        "Hermes models write <tool_call>$CALL</tool_call>.",
        "A call looks like this:\n```\n<tool_call>\n$CALL\n</tool_call>\n```",
        "Here is an example:\n<tool_call>$CALL</tool_call>\n<tool_call>$CALL</tool_call>",
        "The server received $CALL and failed.",
        "For example:\nThought: look\nAction: get_tides\nAction Input: $ARGS",
        "Here is an example of a call.\n```\n<tool_call>$CALL</tool_call>\n```",
        "The model would respond with:\n<tool_call>$CALL</tool_call>",
        "The API returned:\n```json\n$CALL\n```",
        'Your config:\n{"name": "server", "args": {"port": 80}}',
    ],
)
def test_doubt(text):
    with pytest.raises(ParseError, match="unclear whether") as doubt:
        found(fill(text))
    assert doubt.value.kind == "ambiguous"


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("truncated", "Thought: look\nAction: get_tides"),
        ("truncated", "Thought: look\nAction: get_tides\nAction Inp"),
        ("truncated", "Thought: look\nAction: get_tides\nAction Input: "),
        ("truncated", "On it.\n<tool_call>\n"),
        ("truncated", "<tool_call>$CALL</tool_call>\n<tool_call>"),
        ("truncated", '<tool_call>{"name": "get_ti'),
        ("truncated", '<tool_call>{"name": "get_tides"'),
        ("truncated", '{"name": "get_tides", "param'),
        ("truncated", "[TOOL_CALLS]get_tides[ARGS]"),
        ("truncated", "[TOOL_CALLS][$CALL, "),
        ("truncated", "<function=get_ti"),
        ("truncated", "<function=get_tides>\n<parameter=port>\nCork\n</parameter>\n"),
        ("truncated", "<tool_call>get_tides\n<arg_key>port</arg_key>"),
        ("truncated", "<|channel|>commentary to=functions.get_ti"),
        ("truncated", "<|tool_calls_section_begin|><|tool_call_begin|>functions.get_tides:0"),
        ("no_object", "Action: search\nAction Input: tides in Cork"),
        ("ambiguous", "Thought: look\nAction: search[tides in Cork]\nObservation: none"),
        ("ambiguous", "Action: get_tides\nAction Input: wipe(disk=1)"),
        ("ambiguous", "Thought: look\nObservation: it is empty\nAction: wipe\nAction Input: {}"),
        ("ambiguous", '<tool_call>{"name": "get_tides", "port": "Cork"}</tool_call>'),
        ("ambiguous", '<tool_call>{"name": "f", "arguments": {"a": 1}, "dry": true}</tool_call>'),
        ("ambiguous", '<tool_call>{"name": "f", "arguments": {"a": 1}}, "dry": true}}</tool_call>'),
        ("ambiguous", '<tool_call>{"name": "f", "arguments": {"n": 2 * 3}}</tool_call>'),
        ("ambiguous", '<tool_call>{"name": "f", "arguments": [1, 2]}</tool_call>'),
        ("ambiguous", "<tool_call>$ARGS</tool_call>"),
        ("ambiguous", "<tool_call>\nI need the tides.\n</tool_call>"),
        ("ambiguous", "[$CALL, $ARGS]"),
        ("ambiguous", '<tool_call>{"name": "f", "arguments": "wipe(disk=1)"}</tool_call>'),
        ("truncated", '<tool_call>{"name": "f", "arguments": "{\'all\': true"}</tool_call>'),
        ("ambiguous", "Checking <tool_call>get_tides\nin Cork\n</tool_call>"),
        ("ambiguous", "<function=f><parameter=a>1</parameter></function>2</parameter></function>"),
        ("ambiguous", "Thought: look\nAction Input: $ARGS"),
        ("ambiguous", "Action: ls\nAction Input: {}\nResult: a\nAction: wipe\nAction Input: {}"),
        ("ambiguous", "get_tides\n$ARGS"),
        ("ambiguous", "[write(text='a\nprint(\"b\\n\")')]"),
        ("ambiguous", "port: Cork</tool_call>"),
        ("ambiguous", '<x_tool_call id="1">get_tides in Cork'),
        ("ambiguous", '<tool_call>{"name": "add_user", "arguments": {}, "type": "guest"}'),
        ("truncated", '<function=write>{"text": "if (a) { b() }'),
        ("ambiguous", "Checking <tool_call>$CALL</tool_call> or <tool_call>$CALL</tool_call>"),
        ("ambiguous", '<function=f>{"a": 1}{"a": 2}</function>'),
        ("ambiguous", "<function=f><parameter=a>1<parameter=b>2</parameter></function>"),
        (
            "ambiguous",
            "<function=f><parameter=a>1</parameter><parameter=a>2</parameter></function>",
        ),
        (
            "ambiguous",
            '<invoke name="f"><parameter name="a" string="false">1,5</parameter></invoke>',
        ),
        ("ambiguous", "<|python_tag|>import os\nos.remove('a')<|eom_id|>"),
        ("truncated", "<tool_call>$CALL</tool_call>\n<tool_ca"),
        ("truncated", '$CALL\n{"na'),
        ("ambiguous", '<tool_call>{"name": "", "arguments": {}}</tool_call>'),
        ("ambiguous", '{"name": "a", "arguments": {"x": 1}, "name": "b", "arguments": {}}'),
        ("ambiguous", '{"tool_calls": ["get_tides(days=2)"]}'),
        ("ambiguous", "<function=get_tides>$ARGS dry_run=true</function>"),
        (
            "ambiguous",
            "<tool_call>$CALL</tool_call>\nWait, that's wrong.\n<tool_call>$CALL</tool_call>",
        ),
        ("ambiguous", "<function=f>\n  <parameter=a>\n  b\n  c\n  </parameter>\n</function>"),
    ],
)
def test_refusal(kind, text):
    with pytest.raises(ParseError) as refusal:
        find_calls(fill(text))
    assert refusal.value.kind == kind


def test_offsets_count_from_the_start_of_the_reply():
    text = "Thought: größer\nAction: f\nAction Input: {'a': 1}\nObservation: 2"
    (call,) = find_calls(text)
    assert text[call.start : call.end] == "Action: f\nAction Input: {'a': 1}"
    assert text[call.repairs[0].offset] == "'"
    with pytest.raises(ParseError) as refusal:
        find_calls(text.replace("1}", "1 * 2}"))
    assert text.index("{") <= refusal.value.offset < text.index("Observation")
    assert str(refusal.value.offset - text.index("{")) not in str(refusal.value).split()


def test_missing_braces_are_flagged_only_at_the_very_end():
    text = '<tool_call>{"name": "get_tides", "arguments": {"port": "Cork"'
    assert find_calls(text)[0].ends_open
    assert not find_calls(text + "\n</tool_call>")[0].ends_open


def test_bare_text_values_are_left_to_binding():
    (call,) = find_calls("<function=f>\n<parameter=n>\n007\n</parameter>\n</function>")
    assert (call.arguments, call.untyped) == ({"n": "007"}, {"n"})


@pytest.mark.parametrize(
    "written",
    [
        '{"text": "Final Answer: 3"}',
        '{"text": "one\nFinal Answer: 3\nAction: b"}',
        '{"n": 2 * 3, "text": "one\nFinal Answer: 3"}',
        '{"text": "it is 3" long\nFinal Answer: 3"}',
        "tides in Cork",
        "",
    ],
)
@pytest.mark.parametrize("rest", ["", "\nFinal Answer: 4", "\nAction: b\nAction Input: {}"])
def test_first_action_is_given_as_written(written, rest):
    action = first_action(f"Thought: go\nAction: Ask a coworker\nAction Input: {written}{rest}")
    assert (action.name, action.input) == ("Ask a coworker", written)


def test_first_action_is_none_after_an_answer():
    assert first_action("Final Answer: write\nAction: a\nAction Input: {}") is None
