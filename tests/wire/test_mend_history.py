"""`mend_history`, against checks that enforce each provider's rules."""

import json
import re
from random import Random

import pytest

from tests.support.history_rules import CHECKS
from tests.wire.histories import damage, make_history, write_reply, write_results, write_user
from toolmend import ResponseError, extract_calls, mend_history
from toolmend._wire import Call, Result, find_rule, get_shape
from toolmend._wire.mending import _is_plainly_valid
from toolmend._wire.orders import RULES

each_provider = pytest.mark.parametrize("provider", CHECKS)
A, B = ("a", "first", {"n": 1}), ("b", "second", {"n": 2})
SEEN_A, SEEN_B = ("a", "first", "seen a"), ("b", "second", "seen b")


def list_user_texts(messages):
    return re.findall(r"(?:question|never mind) \d!", json.dumps(messages))


def assert_kept(messages, provider, **options):
    mended = mend_history(messages, provider, **options)
    assert mended is not messages
    assert list(map(id, mended)) == list(map(id, messages))


@each_provider
def test_a_valid_history_comes_back_as_the_same_objects(provider):
    for seed in range(30):
        messages = make_history(provider, Random(seed))
        CHECKS[provider](messages)
        assert_kept(messages, provider)  # It ends with a prefill.


@each_provider
def test_random_damage_is_mended_once_and_for_all(provider):
    changed = 0
    for seed in range(250):
        random = Random(seed)
        messages = damage(provider, make_history(provider, random, seed % 3 / 8), random)
        before = json.dumps(messages)
        mended = mend_history(messages, provider)
        assert json.dumps(messages) == before
        CHECKS[provider](mended)
        assert list_user_texts(mended) == list_user_texts(messages)
        assert_kept(mended, provider)
        changed += mended != messages
    assert changed > 125


@pytest.mark.parametrize("provider", ["chat", "responses", "anthropic"])
def test_the_quick_path_takes_usual_histories_and_changes_no_verdict(provider, monkeypatch):
    shape, histories = get_shape(provider), []
    for seed in range(300):
        random = Random(seed)
        valid = make_history(provider, random)
        assert _is_plainly_valid(valid, shape)
        histories += [damage(provider, valid, random), make_history(provider, random, 0.05)]
    passed = [messages for messages in histories if _is_plainly_valid(messages, shape)]
    monkeypatch.setattr(type(shape), "skim", lambda *_: False)
    assert len(passed) > 100
    for messages in passed:
        assert_kept(messages, provider)


@each_provider
def test_any_rules_settle(provider):
    for seed in range(50):
        random = Random(seed)
        messages = damage(provider, make_history(provider, random, 0.1), random)
        rules = random.sample([*RULES], 3)
        mended = mend_history(messages, provider, rules=rules)
        CHECKS[provider](mended)
        assert list_user_texts(mended) == list_user_texts(messages)
        assert_kept(mended, provider, rules=rules)


@each_provider
def test_a_longer_history_is_mended_to_the_same_start(provider):
    for seed in range(30):
        start = make_history(provider, Random(seed), 0.3) + write_user(provider, "And?")
        whole = start + make_history(provider, Random(-seed), 0.3)
        mended = mend_history(start, provider)
        assert mend_history(whole, provider)[: len(mended)] == mended


@each_provider
def test_a_late_result_moves_up_and_a_missing_one_is_unknown(provider):
    start = write_user(provider, "Go") + write_reply(provider, "Looking.", [A, B])
    late = write_user(provider, "never mind") + write_results(provider, [SEEN_B])
    mended = mend_history(start + late, provider)
    CHECKS[provider](mended)
    assert mended[: len(start)] == start
    told = re.findall("may not have run|seen b|never mind", json.dumps(mended))
    assert told == ["may not have run", "seen b", "never mind"]


@each_provider
def test_results_stay_with_their_calls_when_ids_repeat(provider):
    messages = write_user(provider, "Go")
    for text in ("seen 1", "seen 2"):
        messages += write_reply(provider, "Looking.", [A])
        messages += write_results(provider, [("a", "first", text)] * 2)
    mended = mend_history(messages, provider)
    CHECKS[provider](mended)
    assert re.findall(r"seen \d|may not", json.dumps(mended)) == ["seen 1", "seen 2"]


@pytest.mark.parametrize("provider", ["chat", "responses", "anthropic", "bedrock"])
def test_results_with_ids_may_come_in_any_order(provider):
    start = write_user(provider, "Go") + write_reply(provider, "Looking.", [A, B])
    assert_kept(start + write_results(provider, [SEEN_B, SEEN_A]), provider)


@pytest.mark.parametrize(
    ("written", "meant"), [("{'n': 1,}", {"n": 1}), ('{"n": "cut', {}), ("[1]", {}), ("", {})]
)
def test_arguments_become_an_object(written, meant):
    [reply, _] = mend_history(write_reply("chat", "", [("a", "f", written)]), "chat")
    assert json.loads(reply["tool_calls"][0]["function"]["arguments"]) == meant


def test_outputs_of_stored_calls_are_kept():
    outputs = write_results("responses", [SEEN_A])
    assert_kept(outputs, "responses", is_continued=True)
    assert_kept([{"type": "item_reference", "id": "fc_1"}, *outputs], "responses")
    asked = write_user("responses", "Go")
    assert mend_history(outputs + asked, "responses") == asked


def test_a_rule_sends_responses_items_without_their_ids():
    messages = write_reply("responses", "Looking.", [A]) + write_results("responses", [SEEN_A])
    rules = {find_rule("Duplicate item found with id rs. Remove duplicate items.")}
    mended = mend_history(messages, "responses", rules=rules)
    assert mended == [{k: v for k, v in item.items() if k != "id"} for item in messages[1:]]


def test_other_kinds_of_call_are_kept_and_custom_ones_answered():
    custom = {"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "*** Begin"}
    [_, output] = mend_history([custom], "responses")
    assert (output["type"], output["call_id"]) == ("custom_tool_call_output", "c")
    computer = [
        {"type": kind, "call_id": "k"} for kind in ("computer_call", "computer_call_output")
    ]
    assert_kept([custom, output, *computer], "responses")
    entry = {"id": "c", "type": "custom", "custom": {"name": "patch", "input": "*** Begin"}}
    answer = {"role": "tool", "tool_call_id": "c", "content": "ok"}
    assert_kept([{"role": "assistant", "tool_calls": [entry]}, answer], "chat")
    old = {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}}
    assert_kept([old, {"role": "function", "name": "f", "content": "ok"}], "chat")


@pytest.mark.parametrize("kind", ["shell_call", "local_shell_call", "apply_patch_call"])
def test_an_open_call_of_the_hosts_own_tools_gets_the_output_of_its_kind(kind):
    call = {"type": kind, "id": "item", "call_id": "c"}
    kept, output, user = mended = mend_history([call, USER], "responses")
    assert (kept, output["type"], output["call_id"], user) == (call, f"{kind}_output", "c", USER)
    told = output["output"][0]["stderr"] if kind == "shell_call" else output["output"]
    assert "may not have run" in told
    assert output.get("status") == ("failed" if kind == "apply_patch_call" else None)
    assert_kept(mended, "responses")
    assert_kept([call, *write_results("responses", [("c", "", "As Codex answers.")])], "responses")


def test_a_name_of_the_requests_own_tools_is_kept():
    messages = write_reply("chat", "", [("a", "fs.read", {})]) + write_results("chat", [SEEN_A])
    assert_kept(messages, "chat", tool_names={"fs.read"})
    assert mend_history(messages, "chat")[0]["tool_calls"][0]["function"]["name"] == "fs_read"


def test_gemini_in_snake_case_is_kept_and_a_bare_response_mended():
    call = {"function_call": {"name": "f", "args": {"a_b": None}}, "thought_signature": b"\xff"}
    start = ["Go", {"role": "model", "parts": [call]}]
    response = {"function_response": {"name": "f", "response": {"a_b": 1}}}
    assert_kept([*start, {"role": "tool", "parts": [response]}], "gemini")
    bare = {"role": "user", "parts": [{"functionResponse": {"response": [1]}}, {"text": "More"}]}
    assert mend_history([*start, bare], "gemini")[2:] == [
        {
            "role": "user",
            "parts": [{"functionResponse": {"name": "f", "response": {"output": [1]}}}],
        },
        {"role": "user", "parts": [{"text": "More"}]},
    ]


@each_provider
def test_calls_and_results_can_become_text(provider):
    call = ("a", "first", {"text": 'é "</tool_call>"'})
    messages = write_user(provider, "Go") + write_reply(provider, "Looking.", [call, B])
    messages += write_results(provider, [SEEN_A, SEEN_B])
    _, reply, results = (
        content if isinstance(content, str) else content[0]["text"]
        for message in mend_history(messages, provider, rules={"calls_as_text"})
        for content in [message.get("content") or message["parts"]]
    )
    assert reply.startswith("Looking.\n<tool_call>\n")
    assert [(each.tool_name, each.arguments) for each in extract_calls(reply)] == [call[1:], B[1:]]
    assert results == "Result of `first`:\nseen a\n\nResult of `second`:\nseen b"


@pytest.mark.parametrize(
    ("error", "shown", "is_there"),
    [
        ("Function call is missing a thought_signature", "skip_thought_signature", True),
        ("reasoning_content is missing in assistant tool call", '"reasoning_content": " "', True),
        ("{'type': 'extra_forbidden', 'loc': ['reasoning_content']}", "Hmm", False),
        ("Assistant message must have either content or tool_calls", "Looking", False),
        ("Tool call id was a but must be a-z, A-Z, 0-9, with a length of 9", '"a"', False),
        (r"'Unexpected role \'user\' after role \'tool\''", "Understood", True),
        ("Expected last role User or Tool", "Go on", True),
    ],
)
def test_an_error_names_the_rule_that_mends_it(error, shown, is_there):
    messages = write_user("chat", "Go") + write_reply("chat", "Looking.", [A])
    messages += write_results("chat", [SEEN_A]) + write_user("chat", "And?")
    messages.append({"role": "assistant", "content": "So", "reasoning_content": "Hmm"})
    assert (shown in json.dumps(mend_history(messages, "chat"))) != is_there
    mended = mend_history(messages, "chat", rules={find_rule(error)})
    assert (shown in json.dumps(mended)) == is_there


def test_bad_input_is_named():
    assert find_rule("The model is overloaded.") is None
    with pytest.raises(ValueError, match="not 'openai'"):
        mend_history([], "openai")
    with pytest.raises(ValueError, match="not 'polite'"):
        mend_history([], "chat", rules=["polite"])
    with pytest.raises(ResponseError, match="not in the shape of chat"):
        mend_history(write_reply("responses", "", [A]), "chat")
    with pytest.raises(ResponseError, match="not in the shape of gemini"):
        mend_history(write_user("chat", "Go"), "gemini")
    with pytest.raises(ResponseError, match="not in the shape of anthropic"):
        mend_history(write_reply("chat", "", [A]) + write_results("chat", [SEEN_A]), "anthropic")


def test_images_leave_chats_tool_messages():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    said = [*write_reply("chat", "", [A, B]), *write_results("chat", [SEEN_A, SEEN_B])]
    said[1]["content"] = [{"type": "text", "text": "seen a"}, image]
    said[2]["content"] = [image]
    mended = mend_history(said, "chat")
    assert [each["content"] for each in mended[1:3]] == ["seen a", "[image]"]
    assert (mended[3]["role"], mended[3]["content"][1:]) == ("user", [image, image])
    assert_kept(mended, "chat")


def test_a_server_tools_result_needs_its_use():
    use = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    text = {"type": "text", "text": "Found."}
    paused, rest = ({"role": "assistant", "content": c} for c in ([use], [found, text]))
    assert_kept([paused, rest], "anthropic")
    assert mend_history([rest], "anthropic") == [{"role": "assistant", "content": [text]}]


@pytest.mark.parametrize("images", [[], [("image/png", "AAAA")]])
@pytest.mark.parametrize("provider", [each for each in CHECKS if each != "chat"])
def test_calls_as_text_says_that_images_are_lost(provider, images):
    result = Result("a", "seen a", images=images, call=Call("first", {}, "a"))
    said = write_user(provider, "Go") + write_reply(provider, "", [A])
    said += get_shape(provider).write_results([result])
    mended = mend_history(said, provider, rules=["calls_as_text"])
    assert ("can't be shown" in json.dumps(mended)) == bool(images)


USER = {"role": "user", "content": "?"}
SAID = {"type": "message", "id": "m", "role": "assistant", "content": "Hi."}
THOUGHT = {"type": "reasoning", "id": "r", "summary": []}
TEXT = {"type": "text", "text": "Hm."}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
USE = {"type": "tool_use", "id": "t", "name": "f", "input": {}}


def reply(*blocks):
    return {"role": "assistant", "content": list(blocks)}


@pytest.mark.parametrize(
    ("provider", "given", "mended"),
    [
        ("responses", [USER, SAID, SAID, USER], [USER, SAID, USER]),
        ("responses", [USER, {"type": "computer_call", "call_id": "c"}, USER], [USER, USER]),
        (
            "responses",
            [THOUGHT, SAID, USER, THOUGHT, SAID],
            [THOUGHT, SAID, USER, {"type": "message", "role": "assistant", "content": "Hi."}],
        ),
        ("anthropic", [USER, reply(TEXT, SEARCH), USER], [USER, reply(TEXT), USER]),
        ("anthropic", [USER, reply(TEXT, SEARCH)], [USER, reply(TEXT, SEARCH)]),
        (
            "anthropic",
            [USER, reply(USE, {"type": "fallback"}, TEXT)],
            [USER, reply({"type": "fallback"}, TEXT)],
        ),
        (
            "chat",
            [{"role": "user", "content": "a\ud83c"}],
            [{"role": "user", "content": "a\\ud83c"}],
        ),
    ],
)
def test_what_no_result_can_mend(provider, given, mended):
    assert mend_history(given, provider) == mended == mend_history(mended, provider)


def test_a_tools_content_becomes_text():
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "a", "content": {"n": 1}}
    mended = mend_history([USER, {"role": "assistant", "tool_calls": [call]}, result], "chat")
    assert mended[-1]["content"] == '{"n": 1}'
