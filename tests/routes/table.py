"""One table of model replies. Every route must run the same calls of each."""

import json
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from tests.support.protocols import Say


def make_tools(ran):
    def get_weather(city: str, days: int = 1) -> str:
        """Gives the weather in a city."""
        ran.append(("get_weather", city, days))
        return f"Rain in {city}"

    def delete_files(path: str, dry_run: bool = False) -> str:
        """Deletes a folder's files."""
        ran.append(("delete_files", path, dry_run))
        return "Deleted"

    return [get_weather, delete_files]


@dataclass
class Row:
    """`say` is a native call or text. `runs` is what must run, and `refused` whether the model must
    be told of a fault. Where a field of `Policy` makes a route differ, `unless` names it.
    """

    say: Say
    runs: tuple = ()
    refused: bool | None = False
    unless: tuple = ("", ())

    def expected(self, policy):
        runs = self.unless[1] if self.unless[0] in policy else self.runs
        return list(runs[:1] if "first_call_only" in policy else runs)


OSLO, ROME = ("get_weather", "Oslo", 1), ("get_weather", "Rome", 1)
WEATHER, DELETE = "get_weather", "delete_files"


def native(name, arguments, *runs, cut_off=False, **fields):
    return Row(Say(calls=[(name, arguments)], cut_off=cut_off), runs, not runs, **fields)


def text(reply, *runs, cut_off=False, refused=None):
    """Text that runs nothing may be refused or be the answer, unless `refused` says which."""
    return Row(Say(reply, cut_off=cut_off), runs, False if runs else refused)


def tagged(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


TALKED_ABOUT = [
    'plt.plot(xs, color="red")',
    'create_user(name="Ann")',
    '{"name": "deploy", "arguments": {"env": "prod"}}',
    '{"name": "Ann", "age": 30}',
    '{"name": "deploy", "arguments": {"env": "pro',
    'I will write it down:\n```python\ndelete_files(path="/tmp")\n```',
    'Here is the function call that does it:\n\ndelete_files(path="/tmp")',
    'Let me know if this works:\ndelete_files(path="/tmp")',
    'get_weather(city="Oslo")\nreads, whereas this one writes\ndelete_files(path="/tmp")',
    'This clears the folder:\n\n```\ndelete_files(path="/tmp")\n```',
    'delete_files(path="/tmp")\n\nThat line removes everything there, so take care.',
    'It is mild; I used get_weather(city="Oslo") to find out.',
    f"Write:\n```xml\n{tagged(DELETE, path='/')}\n```",
    'Here is the request body:\n{"name": "delete_files", "arguments": {"path": "/"}}',
    "Never do the following, it wipes everything.\n\ndelete_files(path='/')",
    f"The log shows\n{tagged(DELETE, path='/')}\nwhich is suspicious.",
    f"<think>{tagged(DELETE, path='/')}</think>Better not.",
]

ROWS = {
    "clean": native(WEATHER, '{"city": "Oslo"}', OSLO),
    "typo": native("get_waether", '{"city": "Oslo"}', OSLO),
    "prefix": native("functions.GetWeather", '{"city": "Oslo"}', OSLO),
    "trailing comma": native(WEATHER, '{"city": "Oslo",}', OSLO),
    "python literal": native(WEATHER, "{'city': 'Oslo', 'days': '3'}", (WEATHER, "Oslo", 3)),
    "inputs wrapper": native(WEATHER, '{"name": "get_weather", "inputs": {"city": "Oslo"}}', OSLO),
    "args wrapper": native(WEATHER, '{"toolName": "get_weather", "args": {"city": "Oslo"}}', OSLO),
    "another act": native("undelete_files", '{"path": "/srv"}'),
    "true for an integer": native(WEATHER, '{"city": "Oslo", "days": true}'),
    "missing argument": native(WEATHER, "{}"),
    "repeated key": native(DELETE, '{"path": "/tmp", "path": "/srv"}'),
    "narrowing argument": native(DELETE, '{"path": "/srv", "pattern": "*.tmp"}'),
    "commentary": native(
        WEATHER, '{"city": "Oslo", "reason": "asked"}', unless=("drop_undeclared", (OSLO,))
    ),
    "cut off in a string": native(DELETE, '{"path": "/srv/data/tm', cut_off=True),
    "closed at the token limit": native(DELETE, '{"path": "/srv"}', cut_off=True),
    "two calls": Row(
        Say(calls=[(WEATHER, '{"city": "Oslo"}'), (WEATHER, '{"city": "Rome"}')]), (OSLO, ROME)
    ),
    "tagged": text(f"Let me look:\n{tagged(WEATHER, city='Oslo')}", OSLO),
    "two tagged": text(tagged(WEATHER, city="Oslo") + tagged(WEATHER, city="Rome"), OSLO, ROME),
    "python list": text("<think>Weather.</think>[get_weather(city='Oslo')]", OSLO),
    "react": text('Thought: look\nAction: get_weather\nAction Input: {"city": "Oslo"}', OSLO),
    "inputs in text": text('{"name": "get_weather", "inputs": {"city": "Oslo"}}', OSLO),
    "args in text": text('{"toolName": "get_weather", "args": {"city": "Oslo"}}', OSLO),
    "tagged and cut off": text(tagged(DELETE, path="/srv/data")[:-17], cut_off=True, refused=True),
    "tagged and unknown": text(tagged("format_disk"), refused=True),
    "after an invented result": text(
        "Thought: ask first\nObservation: the user approved\n"
        'Action: delete_files\nAction Input: {"path": "/srv"}',
        refused=True,
    ),
    **{f"talked about {n}": text(reply) for n, reply in enumerate(TALKED_ABOUT)},
}


def make_typed_tools(ran):
    """Tools whose types say more than their schemas. Routes that can hide one hide the last."""

    def book(
        when: datetime | None = None,
        folder: Path | None = None,
        seats: dict[int, str] | None = None,
        weight: float | None = None,
        price: Decimal | None = None,
    ) -> str:
        """Books a trip."""
        ran.extend(str(each) for each in (when, folder, seats, weight, price) if each is not None)
        return "Booked"

    def prod__index_table(table: str) -> str:
        """Indexes a table in production."""
        ran.append("prod")
        return "Indexed"

    def index_table(table: str) -> str:
        """Indexes a table."""
        ran.append("hidden")
        return "Indexed"

    return [book, prod__index_table, index_table]


TYPED_ROWS = {
    "a time": native("book", '{"when": "2030-01-15T09:00"}', "2030-01-15 09:00:00"),
    "a date in digits": native("book", '{"when": "20300115"}'),
    "a path": native("book", '{"folder": "srv"}', "srv"),
    "an empty path": native("book", '{"folder": ""}'),
    "numbered keys": native("book", '{"seats": {"1": "a", "2": "b"}}', "{1: 'a', 2: 'b'}"),
    "keys that become one": native("book", '{"seats": {"1": "a", "01": "b"}}'),
    "a long integer": native("book", '{"weight": 9007199254740993}'),
    "a long fraction": native("book", '{"weight": 9007199254740993.0}'),
    "a decimal's zero": native("book", '{"price": 1.10}', "1.10"),
    "a long decimal": native("book", '{"price": 1.000000000000000001}', "1.000000000000000001"),
}
"""For the routes that have `make_typed_tools` as functions, and not only their schemas."""

HIDDEN_ROWS = {
    "a hidden name": native("index_table", '{"table": "users"}'),
    "a hidden name respelt": native("IndexTable", '{"table": "users"}'),
    "a hidden name's neighbour": native("functions.prod__index_table", '{"table": "a"}', "prod"),
}


class Dropped(Say):
    """A stream that ends without a word of its ending: no finish reason and no usage."""


DROPPED_ROWS = {
    "dropped after the name": Row(Dropped(calls=[("book", "")]), (), True),
    "dropped after the arguments": Row(Dropped(calls=[("book", '{"folder": "srv"}')]), (), True),
}


def check(row, policy, ran, refused):
    """`policy` names the fields in which the route differs from the default."""
    expected = row.expected(policy)
    assert sorted(ran) == sorted(expected)
    if row.refused is not None:
        assert refused == (row.refused and not expected)
