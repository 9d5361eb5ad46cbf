"""The commands. Each exits with 0 for yes, 1 for a refusal or a finding, and 2 for trouble.

A command imports what only it needs when it runs, so that `parse` starts quickly.
"""

from collections import Counter
from functools import partial
from typing import Any

import click

from toolmend import BACKEND, __version__
from toolmend._files import place, read_catalogue
from toolmend.cli._serve import proxy, serve
from toolmend.cli._terminal import Commands, load, remark, say, say_json
from toolmend.errors import ParseError
from toolmend.parsing import parse as parse_text

_SUMMARY_LENGTH = 100
_KINDS = ("clash", "confusable", "invalid", "not-strict")

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
limit_option = partial(
    click.option, "--limit", "-n", type=click.IntRange(min=1), help="The most to list."
)


@click.group(
    cls=Commands,
    commands=[proxy, serve],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(
    __version__,
    message=f"toolmend %(version)s ({BACKEND} backend)",
    help="Show the version and the backend.",
)
def main() -> None:
    """Turn what a language model wrote into the right tool call.

    A CATALOGUE is a JSON or JSON Lines file of tools in OpenAI's, Anthropic's or MCP's shape, or a
    list with one name on each line. Give - to read it from standard input.

    Exit status: 0 on success; 1 for a refusal, no match or a finding; 2 for bad usage or a file
    that can't be read or written.
    """


@main.command()
@click.argument("file", default="-")
@click.option("--calls", is_flag=True, help="Read a whole reply, and print each call in it.")
@click.option("--lenient", is_flag=True, help="Guess where the text would be refused.")
@json_option
def parse(file: str, calls: bool, lenient: bool, as_json: bool) -> bool:
    """Print the JSON that a model meant.

    Reads FILE, or standard input. Repairs and refusals go to standard error.
    """
    if calls and lenient:
        raise click.UsageError("--lenient doesn't go with --calls: calls are never guessed.")
    text = load(file, str)
    try:
        value, repairs = _calls_in(text) if calls else parse_text(text, lenient=lenient)
    except ParseError as error:
        if as_json:
            refusal = {"kind": error.kind, "message": str(error), "offset": error.offset}
            say_json({"ok": False, "error": refusal})
        else:
            remark(f"Refused ({error.kind}, {place(text, error.offset)}): {error}")
        return False
    if as_json:
        say_json({"ok": True, "value": value, "repairs": [each._asdict() for each in repairs]})
        return True
    say_json(value)
    if not text.strip():
        remark("The input is blank, which means no arguments.")
    if counts := Counter(repair.name for repair in repairs):
        named = (name if count == 1 else f"{name} ({count})" for name, count in counts.items())
        remark(f"Repaired: {', '.join(named)}")
    return True


def _calls_in(text: str) -> tuple[Any, Any]:
    from toolmend.parsing.replies import find_calls

    if not (calls := find_calls(text)):
        raise ParseError("The text holds no tool call.", "no_object", 0)
    value = [{"name": call.name, "arguments": call.arguments} for call in calls]
    return value, [repair for call in calls for repair in call.repairs]


@main.command()
@click.argument("catalogue")
@click.argument("name")
@limit_option(default=5)
@click.option("--cutoff", type=click.FloatRange(0, 1), default=0.0, help="The score to exceed.")
@json_option
def rank(catalogue: str, name: str, limit: int, cutoff: float, as_json: bool) -> bool:
    """List the tools whose names are nearest to NAME.

    Also says which tool a call of NAME would run: a high score alone runs nothing.
    """
    from toolmend.names import NameIndex

    index = NameIndex(tool.name for tool in load(catalogue, read_catalogue))
    matches = index.rank(name, limit, cutoff)
    resolved = index.find(name)
    if as_json:
        listed = [match._asdict() for match in matches]
        say_json({"asked": name, "resolved": resolved, "matches": listed})
    else:
        for match in matches:
            say(f"{match.score:.3f}  {match.name}")
        outcome = "be refused" if resolved is None else f"run {resolved}"
        remark(f"A call of {name} would {outcome}.")
    return bool(matches)


@main.command()
@click.argument("catalogue")
@click.argument("request", nargs=-1, required=True)
@limit_option(default=10)
@click.option("--embeddings", is_flag=True, help="Also search by meaning, with MiniLM.")
@json_option
def search(
    catalogue: str, request: tuple[str, ...], limit: int, embeddings: bool, as_json: bool
) -> bool:
    """List the tools that best fit a REQUEST in plain words."""
    from toolmend._search import SearchIndex
    from toolmend.embeddings import MiniLM

    query = " ".join(request)
    index = SearchIndex(load(catalogue, read_catalogue), embed=MiniLM() if embeddings else None)
    found = index.search(query, limit)
    if as_json:
        listed = [{"name": tool.name, "description": tool.description} for tool in found]
        say_json({"query": query, "tools": listed})
    elif found:
        width = max(len(tool.name) for tool in found)
        for tool in found:
            say(f"{tool.name:{width}}  {_summary(tool.description)}".rstrip())
    else:
        remark("No tool matches.")
    return bool(found)


def _summary(description: str) -> str:
    line = " ".join(description.split())
    return line if len(line) <= _SUMMARY_LENGTH else f"{line[: _SUMMARY_LENGTH - 3]}..."


@main.command()
@click.argument("catalogue")
@click.option("--ignore", type=click.Choice(_KINDS), multiple=True, help="Leave out one kind.")
@json_option
def check(catalogue: str, ignore: tuple[str, ...], as_json: bool) -> bool:
    """List a catalogue's faulty names and schemas.

    Those are names that clash or are easily confused, and schemas that are invalid or can't be
    used in OpenAI's strict mode.
    """
    from toolmend.cli._findings import list_findings

    tools = load(catalogue, read_catalogue)
    found = [finding for finding in list_findings(tools) if finding.kind not in ignore]
    if as_json:
        say_json({"tools": len(tools), "findings": [finding._asdict() for finding in found]})
    else:
        for finding in found:
            say(f"{finding.kind}: {finding.message}")
        remark(f"Tools checked: {len(tools):,}. Findings: {len(found):,}.")
    return not found


@main.command()
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@click.option("--tools", metavar="CATALOGUE", help="The tools, for records that have none.")
@json_option
def audit(logs: list[str], tools: str | None, as_json: bool) -> bool:
    """Count the calls in a log that were clean, mended or refused.

    A LOG is JSON Lines, or a JSON array, of requests with their responses in any provider's shape.
    For a batch, give its input file and then its output file. Nothing is run.
    """
    from toolmend.cli._logs import LogReader

    tally = LogReader(load(tools, read_catalogue) if tools else []).read(logs)
    if as_json:
        say_json(vars(tally))
    else:
        for line in tally.write_report():
            say(line)
    return not (tally.causes or tally.conversations or tally.unreadable["count"])
