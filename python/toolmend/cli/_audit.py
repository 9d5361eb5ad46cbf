"""`toolmend audit`: what toolmend would have done with the replies in a log."""

import os
import re
from collections.abc import Iterator
from functools import partial

import click

from toolmend._files import UnreadableError, read_catalogue
from toolmend.cli import _terminal as terminal
from toolmend.errors import ToolmendError

_UNREADABLE = (ToolmendError, ValueError, RecursionError)
_OPENS_DOCUMENT = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\{|\[|\[\s*\{.*[^\]\s])\s*")
"""Matches the first line of a file whose JSON runs over many lines."""
_NO_RECORD = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:#|//|```|\Z)")


@click.command()
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@click.option("--tools", metavar="CATALOGUE", help="The tools, for records that have none.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def audit(logs: tuple[str, ...], tools: str | None, as_json: bool) -> bool:
    """Count the calls in a log that were clean, mended or refused.

    A LOG is JSON Lines, or a JSON array, of requests with their responses in any provider's shape.
    For a batch, give its input file and then its output file. Nothing is run.
    """
    from toolmend.cli._logs import LogReader, list_records, make_catalogue
    from toolmend.cli._tally import Tally

    listed = terminal.load(tools, read_catalogue) if tools else []
    reader, tally = LogReader(make_catalogue((t.name, t.schema) for t in listed)), Tally()

    def count(place: str, content: bytes) -> None:
        records = list(list_records(_decode(content)))
        for number, record in enumerate(records, 1):
            within = f"{place}, record {number}" if records[1:2] else place
            try:
                if exchange := reader.read_record(record, within):
                    tally.add_response(*exchange, within)
            except _UNREADABLE as error:
                tally.add_unreadable(within, error)

    for path in logs:
        for number, content in _read_lines(path):
            place = f"{path}, line {number}" if logs[1:] else f"line {number}"
            try:
                count(place, content)
            except _UNREADABLE as error:
                tally.add_unreadable(place, str(error).removeprefix("line 1, "))
    for place in reader.list_lone_requests():
        tally.add_unreadable(place, "it is a request with no response, or its stream has no end")
    if not tally.responses:
        first = "".join(map("; {place}: {reason}".format_map, tally.unreadable["first"][:1]))
        raise UnreadableError(f"the log holds no response that can be read{first}")
    if as_json:
        terminal.say_json(vars(tally))
    else:
        for line in tally.write_report():
            terminal.say(line)
    return not (tally.causes or tally.conversations or tally.unreadable["count"])


def _decode(content: bytes) -> str:
    if len(content) > terminal.MAX_FILE_BYTES:
        raise UnreadableError(f"it is longer than {terminal.MAX_FILE_BYTES >> 20} MiB")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        message = "it is not UTF-8 text; unpack the file, or save it as UTF-8"
        raise UnreadableError(message) from None


def _read_lines(path: str) -> Iterator[tuple[int, bytes]]:
    """Yields each line with its number, or the whole file if its JSON runs over many lines.

    Of what is too long, only the start is kept.
    """
    from tqdm import tqdm

    most = terminal.MAX_FILE_BYTES + 1
    try:
        size = os.path.getsize(path) if path != "-" else None
        bar = tqdm(
            total=size or None, unit="B", unit_scale=True, disable=None, delay=1, leave=False
        )
        with click.open_file(path, "rb") as file, bar:
            number, continues, is_first = 0, False, True
            for piece in iter(partial(file.readline, most), b""):
                bar.update(len(piece))
                if is_first and _OPENS_DOCUMENT.fullmatch(piece):
                    yield 1, b"\n" * number + piece + file.read(most)
                    return
                if not continues:
                    yield (number := number + 1), piece
                continues, is_first = (
                    not piece.endswith(b"\n"),
                    is_first and bool(_NO_RECORD.match(piece)),
                )
    except OSError as error:
        raise UnreadableError(f"can't read {path}: {error.strerror}") from None
