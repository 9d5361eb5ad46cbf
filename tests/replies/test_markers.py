import pytest

from toolmend._markers import END_MARKERS, LONE_CLOSERS, REASONING_PAIRS, answer_text


@pytest.mark.parametrize(
    "reply",
    [
        *(f"{opener}Is it 7?{closer}\n42" for opener, closer in REASONING_PAIRS.items()),
        *(f"Is it 7?{closer}42" for closer in LONE_CLOSERS),
        *(f"42{marker}\n" for marker in END_MARKERS),
        *(f"<{tag}>7</{tag}>42" for tag in ("mm:think", "ifm|think_fast", "think:9f3a77c1")),
        "7</longcat_think>42",
        "<answer>42</answer>",
        "<think>7</think>\n<answer>\n42\n</answer><|im_end|>",
        "<|channel|>analysis<|message|>7<|end|><|start|>assistant<|channel|>final<|message|>42",
        "7<|close|>think<|sep|><|open|>response<|sep|>42<|close|>response<|sep|><|end_of_msg|>",
    ],
)
def test_the_answer_is_freed_of_its_frame(reply):
    assert answer_text(reply) == "42"


@pytest.mark.parametrize(
    "reply", ["Write </think> to end it", '"a</think>b"', "a <think>b</think> c", "<s>old</s>"]
)
def test_markers_within_an_answer_stay(reply):
    assert answer_text(reply) == reply


def test_unclosed_reasoning_has_no_answer():
    assert answer_text("<mm:think>It is 42") is None
