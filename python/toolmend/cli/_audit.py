"""`toolmend audit`: what toolmend would have done with the calls in a log."""

import os
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import click

from toolmend._files import UnreadableError, read_catalogue
from toolmend.cli import _terminal as terminal
from toolmend.cli._terminal import load, say, say_json
from toolmend.errors import ToolmendError

if TYPE_CHECKING:
    from toolmend.cli._logs import LogReader
    from toolmend.cli._tally import Example, Tally

_TOOLS_LISTED = 20
_NO_TOOLS = "it has calls, but no tools: give --tools, or a batch's input file before its output"


@click.command()
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@click.option("--tools", metavar="CATALOGUE", help="The tools, for records that have none.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def audit(logs: tuple[str, ...], tools: str | None, as_json: bool) -> bool:
    """Count the calls in a log that were clean, mended or refused.

    A LOG is JSON Lines of requests with their responses, from Chat Completions, Responses or
    Anthropic Messages. For a batch, give its input file and then its output file. Nothing is run.
    """
    from toolmend._tools import Tool
    from toolmend.cli._logs import LogReader, as_shown
    from toolmend.cli._tally import Tally

    listed = load(tools, read_catalogue) if tools else []
    catalogue = as_shown([Tool(*definition, dict) for definition in listed]) if tools else None
    tally = Tally()
    reader = LogReader(
        catalogue, partial(tally.add_unreadable, reason="it is a request with no response")
    )
    for path in logs:
        for number, line in enumerate(_lines(path), 1):
            place = f"line {number}" if len(logs) == 1 else f"{path}, line {number}"
            try:
                _count(line, place, reader, tally)
            except (ToolmendError, ValueError, RecursionError) as error:
                tally.add_unreadable(place, error)
    reader.finish()
    if not tally.responses:
        first = "".join(f"; {e['place']}: {e['reason']}" for e in tally.unreadable_lines[:1])
        raise UnreadableError(f"the log holds no response that can be read{first}")
    if as_json:
        say_json(tally.as_json())
    else:
        for text in _report(tally):
            say(text)
    return not (tally.calls["refused"] or tally.unreadable)


def _count(line: bytes, place: str, reader: "LogReader", tally: "Tally") -> None:
    if len(line) > terminal.MAX_FILE_BYTES:
        raise UnreadableError(f"it is longer than {terminal.MAX_FILE_BYTES >> 20} MiB")
    try:
        text = line.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UnreadableError(
            "it is not UTF-8 text; unpack the file, or save it as UTF-8"
        ) from None
    for toolbox, response, history in reader.exchanges(text, place):
        plan = toolbox.plan(response, [each for each in history if isinstance(each, dict)])
        if plan.turn.calls and not len(toolbox):
            raise UnreadableError(_NO_TOOLS)
        tally.add(plan, place)


def _lines(path: str) -> Iterator[bytes]:
    """Each line. Of one that is too long, only the start is kept."""
    from tqdm import tqdm

    try:
        size = os.path.getsize(path) if path != "-" else None
        bar = tqdm(
            total=size or None, unit="B", unit_scale=True, disable=None, delay=1, leave=False
        )
        with click.open_file(path, "rb") as file, bar:
            continues = False
            for piece in iter(partial(file.readline, terminal.MAX_FILE_BYTES + 1), b""):
                bar.update(len(piece))
                if not continues:
                    yield piece
                continues = not piece.endswith(b"\n")
    except OSError as error:
        raise UnreadableError(f"can't read {path}: {error.strerror}") from None


def _report(tally: "Tally") -> Iterator[str]:
    from toolmend.cli._tally import VERDICTS, by_count

    total = sum(tally.calls.values())
    yield f"Responses: {tally.responses:,}. Calls: {total:,}."
    for verdict, count in tally.calls.items():
        yield f"  {count:>7,}  {verdict} ({count / (total or 1):.1%})"
    for title, groups in (
        ("Mended, by repair", tally.repairs),
        ("Refused, by cause", tally.causes),
    ):
        yield from ("", title) if groups else ()
        for name, group in by_count(groups):
            yield f"  {group.count:>7,}  {name}"
            yield from _example(group.example)
    yield from ("", "By tool: clean, mended, refused") if total else ()
    worst = sorted(tally.tools.items(), key=lambda item: item[1]["clean"] - item[1].total())
    for name, counts in worst[:_TOOLS_LISTED]:
        yield "".join(f"  {counts[verdict]:>7,}" for verdict in VERDICTS) + f"  {name}"
        if example := tally.tool_examples.get(name):
            yield from _example(example, with_error=False)
    yield from _more(len(worst) - _TOOLS_LISTED, "; --json has every tool")
    if tally.cut_off:
        yield ""
        yield (
            f"Cut off: {tally.cut_off:,}. Valid JSON all the same, "
            f"so that most loops would have run them: {tally.cut_off_but_valid:,}."
        )
        for example in tally.cut_off_calls:
            yield from _example(example, with_error=False)
        yield from _more(tally.cut_off - len(tally.cut_off_calls))
    if tally.unreadable:
        yield from ("", f"Lines that could not be read: {tally.unreadable:,}")
        yield from (f"{'':11}{e['place']}: {e['reason']}" for e in tally.unreadable_lines)
        yield from _more(tally.unreadable - len(tally.unreadable_lines))


def _example(example: "Example", *, with_error: bool = True) -> Iterator[str]:
    yield f"{'':11}{example.place}: {example.name} {example.arguments}"
    if example.error and with_error:
        yield f"{'':11}{example.error}"


def _more(count: int, remark: str = "") -> list[str]:
    return [f"{'':11}and {count:,} more{remark}"] * (count > 0)
