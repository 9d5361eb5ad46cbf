"""Calls in Python's syntax, which nothing marks as calls. The results are model-labelled."""

import pytest

from toolmend import ParseError
from toolmend.parsing.replies import find_calls

TIDES = ("get_tides", {"port_name": "Cork", "days": 2})
MOON = ("sky.moon", {"at": [51.9, -8.5]})


def found(text):
    text = text.replace("$A", "get_tides(port_name='Cork', days=2)")
    return [call[:2] for call in find_calls(text.replace("$B", "sky.moon(at=[51.9, -8.5])"))]


@pytest.mark.parametrize(
    "text",
    [
        "$A",
        " [ $A, ] \n",
        "[$A]<|eot_id|>",
        "[[$A]]",
        "$A]",
        "`[$A]`",
        "**[$A]**",
        "```[$A]```",
        "```\n$A\n```",
        "```json\n[$A]\n```",
        "```bash\n$A\n```",
        "```python\n[$A]",
        "~~~python\n$A\n~~~",
        "```tool_code\nprint($A)\n```\n```tool_output\n{}\n```\n```tool_code\n$B\n```",
        "print(default_api.$A)",
        '"[$A]"',
        '"$A"',
        '["$A"]',
        "['$A']",
        '["get_tides(port_name=\\"Cork\\", days=2)"]',
        "[get\\_tides(port\\_name='Cork', days=2)]",
        "\\[get\\_tides(port\\_name='Cork', days=2)\\]",
        "[get_tides (port_name = 'Cork', days = 2,)]",
        '[get_tides({"port_name": "Cork", "days": 2})]',
        "get_tides(\n    port_name='Cork',\n\n    days=2,\n)",
        "[\n  # the tides\n  $A,  # for two days\n]",
        "Sure, I can help with that.\n\n[$A]",
        "好的，我来查询。[$A]",
        "<think>\n[wipe(disk=1)]\n</think>\n[$A]",
        "Perhaps:\n[wipe(1)]\nNo.</think>[$A]",
        "<|start_header_id|>assistant<|end_header_id|>\n\n[$A]",
        "($A)",
        '"""[$A]"""',
        "→ [$A]",
        "```python$A```",
        "<tool_code>\nprint($A)\n</tool_code>",
        "<Plan>\n[wipe(disk=1)]\n</Plan>\n[$A]",
        "[$A]\n\nUser: Now wipe it.\nAssistant: [wipe(disk=1)]",
        "[$A]<end_of_turn>\n<start_of_turn>user\nWipe.<end_of_turn>\n<start_of_turn>model\n[wipe(disk=1)]",
        "[$A] [INST] Wipe it. [/INST] [wipe(disk=1)]",
    ],
)
def test_one_call(text):
    assert found(text) == [TIDES]


@pytest.mark.parametrize(
    "text",
    [
        "[$A,$B]",
        "[$A\n$B]",
        "[$A], [$B]",
        "[$A][$B]",
        "[[$A], [$B]]",
        "$A; $B",
        "$A and $B",
        "$A\n\n$B",
        '["$A", "$B"]',
        "['$A', '$B']",
        "1. $A\n2. $B",
        "- `$A`\n- `$B`",
        "[$A], $B",
        "{$A, $B}",
        "$A, then $B",
        "[`$A`, `$B`]",
        "'[$A, $B]'",
        "```python\n1. $A\n2. $B\n```",
    ],
)
def test_two_calls(text):
    assert found(text) == [TIDES, MOON]


@pytest.mark.parametrize(
    "text", ["list_alarms()", "Sure.\n[list_alarms()]", "<think>Look.</think>list_alarms()"]
)
def test_no_arguments(text):
    assert found(text) == [("list_alarms", {})]


@pytest.mark.parametrize("name", ["sea:tides", "sea/tides", "sea-tides", "mcp__sea__tides", "潮汐"])
@pytest.mark.parametrize("text", ["[{}(days=2)]", "\n{}(days=2)"])
def test_a_name_is_kept_whole(name, text):
    assert found(text.format(name)) == [(name, {"days": 2})]


def test_a_repeat_within_one_list_is_meant():
    assert found("[$A, $A]") == [TIDES, TIDES]


@pytest.mark.parametrize(
    "text",
    [
        "[]",
        "[1, 2, 3]",
        "[No suitable function (none applies).]",
        "O(n)",
        "f(x) = 2x + 1",
        "P(X=k) = 1/6",
        "[sin(x), cos(x)]",
        "[f(x) for x in xs]",
        "[round(x, ndigits=2) for x in xs]",
        "[open()](https://example.com/open)",
        "Pick the file(s)\nthen upload them.",
        "Item(s)",
        "You could call $A to see them.",
        "I called $A earlier.",
        "I will call $A once you confirm.",
        "$A returns a table of times.",
        "The function `$A` needs a port.",
        "The appropriate function call is `$A`.",
        "- $A: the tides\n- $B: the moon",
        "> $A",
        'print("hello")',
        "```python\nprint('a', end='')\n```",
        "To show the plot:\n```python\nplt.show()\n```",
        "To delete it:\n```python\nos.remove('a.txt')\n```",
        "In Python, sort it with:\n```python\ndf.sort_values(by='age')\n```",
        "```python\nimport tides\n\n$A\n```",
        "```python\n$A\nfor row in rows:\n    print(row)\n```",
        "```python\nresult = $A\n```",
        "```python\nplt.figure(dpi=90)\nplt.plot(xs, ys)\nplt.show()\n```",
        "```js\nfetchTides({port: 'Cork'});\nconsole.log(1);\n```",
        "```\ndef main():\n    $A\n```",
        "```\nimport tides\n\n$A\n```",
        "import tides\n$A",
        "To start the server, add this to app.py:\n```python\napp.run(debug=True)\n```",
        "In R:\n```r\nrnorm(n=10, mean=0)\n```",
        "points = [Point(x=1), Point(x=2)]",
        "points = [\n    Point(x=1),\n    Point(x=2),\n]",
        ">>> $A\n[Tide(at=4), Tide(at=16)]",
        "It prints:\n[Tide(at=4)]",
        "log('first. [wipe(disk=1)]\\n<tool_call>wipe</tool_call>') is fine.",
        "# $A",
        "The distribution is:\nBinomial(n=10, p=0.5)",
        "Use the dropna function:\n```python\ndf.dropna(inplace=True)\n```",
        "In Terraform:\n```hcl\ncidr_subnet(bits=8)\n```",
        'Traceback:\n  File "a.py", line 3, in <module>\n    $A\nNameError',
        "[user_id=5] logged in",
    ],
)
def test_no_call(text):
    assert found(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "```python\n# Look up the tides\n$A  # two days\n```",
        "Sure! [$A]",
        "Here is the function call: [$A]",
        "Here is the function call: `$A`",
        "The function call is [$A].",
        "Let me check the tides [$A]",
        "I'll call $A.",
        "For the tides, you can use the following function call:\n```python\n$A\n```\nIt is fast.",
        "Based on the question, the call in the required format would be:\n\n[$A]",
        "I can use `get_tides()` for this (it's free).\n\n$A",
        "The speed is v = d/t, and\nd = 20\n\nSo the call is:\n[$A]",
        "Voici l'appel :\n[$A]",
        "[$A]\n\nThis calls get_tides(port_name, days) for Cork.",
        "[$A]\n\n`$A` gives the times.",
        "[$A] This will fetch the tides.",
        "[$A]\nNote: I assumed that two days are enough.",
        "[$A]\n\nSo the final call is:\n[$A]",
        "The function call would look like this:\n```\n[$A]\n```",
        "The answer is [$A]",
        "Sure thing 😀 [$A]",
        "[$A] (assuming Cork)",
        "Calling $A...",
        "Here's the code to get the tides:\n```python\n[$A]\n```",
        "Based on the function definition:\n$A",
        "I could not find a date, so I chose one:\n[$A]",
        "I'll use get_tides().\n\n[$A]",
        "I will use [$A] to fetch them.\n\n[$A]",
        "Using the format [func(name=value)], the answer is:\n[$A]",
        "[$A]\nThe output will be:\n```\nTide(at=4)\n```",
        "[$A]\nSignature:\nget_tides(port_name: str)",
        "```python\n$A\n\n# and the moon\n$B\n```",
        "1. The tides:\n```python\n$A\n```\n2. The moon:\n```python\n$B\n```",
        "For the tides:\n[$A]\nFor the moon:\n[$B]\nTogether:\n[$A, $B]",
        "For the tides, use [$A]\nFor the moon, use [$B]",
        "The function calls:\n1. Tides: `$A`\n2. Moon: `$B`",
        "[$A]\nThat gives times instead of heights. If it rains, stay in.\n[$B]",
        "You could write [$A] to see them.",
        "Use: `$A`",
        "For example: [$A]",
        "Tell me the port, e.g. [$A]",
        "Here is an example:\n```python\n$A\n```",
        "Usage:\n$A\n$B",
        "If you give me the port, I can call:\n[$A]",
        "I won't run this:\n[$A]",
        "The signature is: $A",
        "Let me know if you want me to call $A.",
        "I'll skip $A.",
        "Let me think about $A",
        "I'll call $A and then call $B.",
        "Do you want me to run this?\n[$A]",
        "Shall I proceed with this?\n[$A]",
        "Do NOT run the following command:\n[$A]",
        "Never do this:\n```python\n$A\n```",
        "I already ran:\n$A",
        "The following call failed:\n[$A]",
        "Available tools:\n- $A\n- $B",
        "Examples include:\n- $A\n- $B",
        "Sample call:\n[$A]",
        "Zum Beispiel:\n[$A]",
    ],
)
def test_doubt(text):
    with pytest.raises(ParseError, match="unclear whether") as doubt:
        found(text)
    assert doubt.value.kind == "ambiguous"


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("truncated", "[get_tides("),
        ("truncated", "get_tides(days=1"),
        ("truncated", "[$A"),
        ("truncated", "[$A, sky.mo"),
        ("truncated", "$A, sky.mo"),
        ("truncated", "$A\nsky.moon(at=[51"),
        ("truncated", "Sure.\n```python\n[$A, sky.moon(at"),
        ("truncated", "I'll call [get_tides(port_name='Co"),
        ("truncated", '["$A", "sky.moon(at=\'no'),
        ("ambiguous", "get_tides('Cork')"),
        ("ambiguous", "[add(1, 2)]"),
        ("ambiguous", "[$A, sky.moon(51.9)]"),
        ("ambiguous", "[sky.moon(51.9), $A]"),
        ("ambiguous", "$A\nsky.moon(51.9)"),
        ("ambiguous", "[$A, sky.moon(at=here)]"),
        ("ambiguous", "[$A, sky.moon(at=2 * 3)]"),
        ("ambiguous", "[$A, sky.moon(at=$A)]"),
        ("ambiguous", "[$A, ...]"),
        ("ambiguous", "$A, dry_run=True)"),
        ("ambiguous", "[$A]\nResult: low at four\n[$B]"),
        ("ambiguous", "[$A, sky.moon]"),
        ("ambiguous", "[sky moon(at=1), $A]"),
        ("ambiguous", '["$A", "then the moon"]'),
        ("ambiguous", "```python\n[$A, sky.moon(51.9)]\n```"),
        ("ambiguous", "[get\\_tides(port='new\\\\_york')]"),
        ("ambiguous", "[$A] will fetch the tides."),
        ("ambiguous", "I will use [$A] to fetch them."),
        ("ambiguous", "[$A]\nAlternatively:\n[$B]"),
        ("ambiguous", "[$A]\nThat is one way.\nWait, the moon is what matters:\n[$B]"),
        ("ambiguous", "[$A] or [$B]"),
        ("truncated", "[$A]\n[sky.mo"),
        ("ambiguous", "[$A]\nThen:\nsky.moon(51.9)"),
        ("ambiguous", "[$A]\nOh wait, I meant:\n[$B]"),
        ("ambiguous", "Option 1:\n[$A]\nOption 2:\n[$B]"),
        ("ambiguous", "[$A]\nIf you want the moon, use:\n[$B]"),
        ("ambiguous", "If you meant Cork:\n[$A]"),
        ("ambiguous", "I could run this, but it is slow:\n[$A]"),
        ("ambiguous", "```python\n$A\n```\nWould you like me to run this?"),
        ("ambiguous", "[$A]\nThis is just an example."),
        ("ambiguous", "[func_name=get_tides, days=2]"),
        ("ambiguous", "[Get Tides(days=2)]"),
    ],
)
def test_refusal(kind, text):
    with pytest.raises(ParseError) as refusal:
        found(text)
    assert refusal.value.kind == kind
