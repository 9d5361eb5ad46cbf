"""Typed calls and typed answers, beside Pydantic, which repairs and guards nothing."""

import json
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, Literal

from pydantic import BaseModel

from benches.harness import (
    Bench,
    Contender,
    Result,
    Speedup,
    Table,
    Target,
    duration,
    size,
    times,
)
from toolmend import Toolbox, validate_structured_output

PEER = "Pydantic's `model_validate_json`"


class Address(BaseModel):
    city: str
    postcode: str | None = None


class Line(BaseModel):
    sku: str
    quantity: int
    price: float
    unit: Literal["piece", "box"] = "piece"
    tags: list[str] | None = None
    ship_to: Address | None = None


class Order(BaseModel):
    customer: str
    lines: list[Line]
    urgent: bool = False


def place_order(customer: str, lines: list[Line], urgent: bool = False) -> list[Line]:
    return lines


def order_text(count: int, number: Callable[[float], Any]) -> str:
    """One line has only what is required; more lines have every field."""
    lines: list[dict[str, Any]] = []
    for index in range(count):
        line = {"sku": f"SKU-{index:05}", "quantity": number(index % 9 + 1)}
        line["price"] = number(index % 200 + 0.25)
        if count > 1:
            address = {"city": "Porto", "postcode": f"4000-{index % 1000:03}"}
            line |= {"unit": "box", "tags": ["fragile", "gift"], "ship_to": address}
        lines.append(line)
    return json.dumps({"customer": "Harbour Supplies", "lines": lines})


def run(bench: Bench) -> Iterator[Result]:
    toolbox = Toolbox([place_order])

    def call(text: str) -> Any:
        return toolbox.call("place_order", text)

    def answer(text: str) -> Order:
        return validate_structured_output(text, Order)

    # What is timed, how numbers are written, and the bounds for the smallest and the other inputs.
    works = {
        "`Toolbox.call` of a typed function": (call, "output", lambda n: n, 3, 1.5),
        "The same, numbers written as text": (call, "output", str, 6, 4),
        "`validate_structured_output`": (answer, "lines", lambda n: n, 3, 1.5),
    }
    rows = []
    for work, (ours, field, number, small_bound, bound) in works.items():
        for count in (1, 13, bench.size(830, 30)):
            text = order_text(count, number)
            expected = [Order.model_validate_json(text).lines]
            label = f"{work}, {size(len(text))}"
            contenders = {
                "toolmend": Contender(ours, [text], expected, attrgetter(field)),
                PEER: Contender(Order.model_validate_json, [text], expected, attrgetter("lines")),
            }
            own, peer = bench.race(label, contenders).values()
            at_most = small_bound if count == 1 else bound
            yield Target(label, f"time beside {PEER}", own / peer, at_most=at_most)
            yield Speedup(label, PEER, own, peer, charted=count == 13 and not rows[1:])
            rows.append([work, size(len(text)), duration(own), duration(peer), times(own / peer)])
    yield Table(
        "Typed calls and answers",
        ["Work", "Text", "toolmend", "Pydantic", "Time beside Pydantic"],
        rows,
        "An order with nested models. toolmend parses the text, checks it for every reason to "
        "refuse, validates it and, for a call, runs the function. Pydantic only validates.",
    )
