"""What a model is shown of an output."""

import json
from collections import deque
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from itertools import count, repeat
from math import inf, nan
from time import monotonic
from typing import Annotated, Any

import pytest
from pydantic import (
    BaseModel,
    Field,
    PlainSerializer,
    RootModel,
    SecretStr,
    computed_field,
    field_serializer,
)

from toolmend import Image, ToolTimeoutError
from toolmend._run.rendering import MAX_ITEMS, render

PNG = b"\x89PNG\r\n\x1a\n"


class Holder(BaseModel, extra="allow"):
    value: Any = None


class Reading(BaseModel):
    degrees: float | None
    history: list[float] = []


class Ratio(BaseModel):
    @computed_field
    def value(self) -> float:
        return nan


class Lazy(BaseModel):
    value: Iterable[str]


@dataclass(frozen=True, slots=True)
class Frozen:
    value: Any


HOLDERS = [
    lambda each: {"value": each},
    lambda each: {date(2030, 1, 1): 2, "value": each},
    lambda each: [(deque([each]),)],
    lambda each: iter([each]),
    lambda each: [Holder(value=each)],
    lambda each: Holder(more=each),
    RootModel[Any],
    Frozen,
]


@pytest.mark.parametrize("hold", [*HOLDERS, lambda each: Lazy(value=each)])
def test_an_iterator_is_read_once_wherever_it_is(hold):
    rendered = render(hold(map(str, [1, 2])))
    assert '["1","2"]' in rendered.text
    assert render(rendered.output).text == rendered.text


@pytest.mark.parametrize("hold", HOLDERS)
def test_a_generators_exception_fails_the_call(hold):
    with pytest.raises(ZeroDivisionError):
        render(hold(1 / n for n in (1, 0)))


def test_only_what_held_an_iterator_is_copied():
    rows, kept = iter([1]), [b"a"]
    output = {"rows": rows, "again": rows, "kept": kept}
    rendered = render(output)
    assert rendered.output == {"rows": [1], "again": [1], "kept": kept}
    assert output["rows"] is rows
    assert rendered.output["kept"] is render(kept).output is kept


def test_endless_iterators_end():
    [items] = json.loads(render([count()]).text)
    assert (len(items), items[-1]) == (MAX_ITEMS + 1, "[more were not read]")
    assert len(render(repeat(1) for _ in count()).text) < 3 * MAX_ITEMS
    assert len(render([repeat("x" * 5_000_000)]).output[0]) < 25
    with pytest.raises(ToolTimeoutError):
        render({"rows": count()}, monotonic() - 1)


@pytest.mark.parametrize(
    "output",
    [
        *(hold(nan) for hold in HOLDERS),
        [Reading(degrees=None), Reading(degrees=nan)],
        Holder(value={"a": Reading(degrees=1, history=[1, nan])}),
        Ratio(),
        {nan},
    ],
)
def test_a_nan_does_not_become_null(output):
    assert "NaN" in render(output).text


def test_a_model_keeps_its_own_way_of_being_written():
    class Account(BaseModel):
        key: SecretStr = Field(serialization_alias="Key")
        pin: str
        private: Any = Field(exclude=True)
        limit: float

        @field_serializer("pin", when_used="json")
        def mask(self, pin):
            return "masked"

    cursor = iter([1])
    text = render(Account(key="k", pin="1", private=cursor, limit=inf)).text
    assert list(cursor) == [1]
    assert text == '{"Key":"**********","pin":"masked","limit":Infinity}'


@pytest.mark.parametrize("hold", HOLDERS)
@pytest.mark.parametrize("picture", [PNG, Image(PNG, "image/png")])
def test_pictures_are_found(hold, picture):
    rendered = render(hold(picture))
    assert rendered.images == [Image(PNG, "image/png")]
    assert "[image: image/png]" in rendered.text


def test_what_cannot_be_json_is_still_shown():
    class Unprintable(dict):
        def items(self):
            raise RuntimeError

        __repr__ = items

    circle, deep = [], []
    circle += [circle] * 50
    for _ in range(100_000):
        deep = [deep]
    assert render(circle).text == str(circle)
    assert render({"a": "\ud800"}).text == '{"a":"\ud800"}'
    assert render(date(2030, 1, 1)).text == "2030-01-01"
    assert render(RootModel[str]("a")).text == "root='a'"
    for output in (deep, Unprintable(a=1)):
        assert "can't be shown" in render(output).text


class Score(BaseModel):
    hits: int = 0
    shares: list[Annotated[int, PlainSerializer(lambda _: inf)]] = [1]

    @field_serializer("hits")
    def as_rate(self, hits):
        return nan


def test_a_nan_that_a_serializer_makes_is_not_null():
    assert render([Score()]).text == '[{"hits":NaN,"shares":[Infinity]}]'


def test_async_work_that_was_never_done_is_no_output():
    async def read_rows():
        yield 1

    async def save(): ...

    with closing(save()) as saving:
        for undone in (read_rows(), saving):
            with pytest.raises(TypeError, match="never awaited"):
                render({"rows": [undone]})
