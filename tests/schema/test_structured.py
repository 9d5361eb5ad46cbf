from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from toolmend import StructuredOutputError, ToolDefinitionError, validate_structured_output
from toolmend._markers import REASONING_PAIRS


class Book(BaseModel):
    title: str
    pages: int = 0


class Filters(BaseModel):
    author: str | None = None


class Closed(Book):
    model_config = ConfigDict(extra="forbid")


class Loan(TypedDict):
    due: date


DUNE = Book(title="Dune", pages=412)
JSON = '{"title": "Dune", "pages": 412}'


@pytest.mark.parametrize(
    "text",
    [
        JSON,
        "Here it is [1]:\n```json\n{'title': 'Dune', pages: '412',}\n```\nEnjoy!",
        f'<think>Perhaps {{"title": "Emma"}}?</think>{JSON}',
        f'For {{"query": "sand"}} I found {JSON}',
        f"{JSON}\nOnce more: {JSON}",
        f"[{JSON}]",
        f'{{"book": {JSON}}}',
        f'{{"result": {JSON}}}',
        f'{{"title": "Book", "type": "object", "properties": {JSON}}}',
        '{"title": "Dune", "pages": 412, "in_print": true}',
        '{"pages": 412, "title": "Dune"',
    ],
)
def test_the_value_that_fits(text):
    assert validate_structured_output(text, Book) == DUNE


@pytest.mark.parametrize(
    ("text", "model", "value"),
    [
        ("any {text", None, "any {text"),
        (f"[{JSON}]", list[Book], [DUNE]),
        (f'{{"items": [{JSON}]}}', list[Book], [DUNE]),
        ('{"due": "2030-01-02"}', Loan, {"due": date(2030, 1, 2)}),
        ('{"a": "1"}', dict[str, int], {"a": 1}),
        ('{"title": "Dune", "pages": null}', Book, Book(title="Dune")),
        ("{}", Filters, Filters()),
        ("null", Book | None, None),
        (JSON, Book | None, DUNE),
        ("<think>[1]</think>\n```json\n42\n```", int, 42),
        ("42", Annotated[int, Field(gt=0), []], 42),
        ('"yes"', Literal["yes", "no"], "yes"),
        ("yes\n", Literal["yes", "no"], "yes"),
        ("**yes**", Literal["yes", "no"], "yes"),
        ("\ufeff```\r\n42\r\n```\r\n", int, 42),
        ("<answer>42</answer>", int, 42),
        ("<mm:think>41?</mm:think>42<|im_end|>", int, 42),
        (f"<answer>{JSON}</answer>", Book, DUNE),
        (f"{Book.model_json_schema()}\n{JSON}", Book, DUNE),
        *((each, list[int], [1]) for each in ("[1]", "The ids are [1].", "Ids:\n```\n[1]\n```")),
        *((each, list[int], [1]) for each in ("<think>Hm.</think>[1]", "[THINK]Hm.[/THINK][1]")),
        ("I chose [2, 3, 5] for you.", list[int], [2, 3, 5]),
        ("Nothing matches, so [] it is.", list[int], []),
        ('["a"], as [1] says.', list[str], ["a"]),
        ("1.10", str, "1.10"),
        ("`ls`", str, "`ls`"),
        ("a [b] c", str | list[str], "a [b] c"),
    ],
)
def test_other_types(text, model, value):
    assert validate_structured_output(text, model) == value


@pytest.mark.parametrize(
    ("text", "model", "complaint"),
    [
        ("Sorry, I can't.", Book, "no JSON value"),
        (None, Book, "must be text"),
        (f'{JSON} or {{"title": "Emma"}}', Book, "two different values"),
        ('[1] {"title": "Dune", "pages": true}', Book, "`pages` needs an integer, not true"),
        ('[{"pages": 1}]', list[Book], r"`\[0\].title` is missing and needs a string"),
        ('{"title": "Dune", "pgaes": 412}', Book, "`pgaes` is not declared"),
        ('{"title": "Dune", "year": 1965}', Closed, "`year`"),
        ('{"error": "no idea"}', Filters, "`error` is not declared"),
        (str(Book.model_json_schema()), Book, "`properties` is not declared"),
        ('{"title": "Dune"', Book, "`pages` may have been cut off"),
        (f'{JSON} No, rather {{"title": "Em', Book, "no valid Book"),
        (f"[{JSON}, {JSON}]", Book, "it needs an object"),
        (f'Example: {JSON}\nAnswer: {{"title": "Emma", "pages": "12,5"}}', Book, "second value"),
        (f'{{"Pages": "12,5"}}\nIn the form of {JSON}', Book, "second value"),
        (f'Like {JSON}, but {{"error": "unknown"}}', Book, "second value"),
        ('Like [1, 2, 3]: ["x"]', list[int], "second value"),
        (f"Example: {JSON}\nAnswer: I don't know.", Book, "reads as an example"),
        *(
            (each, list[int], "citation")
            for each in ("None found, see [1].", "Sources: [1, 2]", "None [1][1]", "[1] Smith")
        ),
        ("I could not fill {} in.", dict[str, int], "citation"),
        ("- [ ] look again", list[int], "citation"),
        ("Use rows[0] instead.", list[int], "no valid"),
        ("None are known [citation needed].", list[str], "no valid"),
        ("See [docs](https://example.com).", list[str], "no valid"),
        ("about 42", int, "it needs an integer"),
        ('"Du', str, "cut off"),
        ("<think>42", int, "cut off"),
        ("[THINK]Par", str, "cut off"),
        ("<think>Paris</think>\n", str, "reasoning but no answer"),
    ],
)
def test_refusals(text, model, complaint):
    with pytest.raises(StructuredOutputError, match=complaint) as caught:
        validate_structured_output(text, model)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    "reasoning",
    [
        *(f"{opener}Rome?{closer}" for opener, closer in REASONING_PAIRS.items()),
        "<mm:think>Rome?</mm:think>",
        "\ufeff\n<think>a</think>\n<thought>b</thought>\n\n",
        "Rome?\n</think>\n\n",
        "Rome?\n</thinking>\n",
        "Rome?</reasoning>",
        "Rome? </think>\n",
        '"Rome"?</think>',
    ],
)
def test_reasoning_before_a_plain_answer_is_removed(reasoning):
    assert validate_structured_output(reasoning + "Paris", str) == "Paris"
    assert validate_structured_output(reasoning + '"Paris"', str) == "Paris"
    assert validate_structured_output(reasoning + "42", int) == 42


@pytest.mark.parametrize(
    "answer",
    [
        "Wrap it in <think>...</think> tags.",
        "Wrap it in <reasoning>...</reasoning> tags.",
        "Start with <think> first.",
        "End with </think> or `</think>`.",
        "Paris <think>surely</think>",
        "<plan>Go to Paris</plan> today",
    ],
)
@pytest.mark.parametrize("reply", ["{}", '"{}"', "```\n{}\n```", "<think>Hm.</think>\n{}"])
def test_tags_within_a_string_answer_are_kept(answer, reply):
    assert validate_structured_output(reply.format(answer), str) == answer


def test_a_schema_is_no_type():
    with pytest.raises(ToolDefinitionError, match="not a dict"):
        validate_structured_output(JSON, Book.model_json_schema())


def test_what_the_provider_said_of_the_ending():
    assert validate_structured_output('{"title": "Dune"', Book, ending="complete").title == "Dune"
    for text, model in (('{"pages": 412, "title": "Dune"', Book), ("41", int)):
        with pytest.raises(StructuredOutputError):
            validate_structured_output(text, model, ending="cut_off")
