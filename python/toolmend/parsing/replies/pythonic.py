"""Calls in Python's syntax that nothing marks, and that prose and programs resemble."""

import re

from toolmend.parsing.replies import prose
from toolmend.parsing.replies.prose import Edge
from toolmend.parsing.replies.python_syntax import KEYWORD, LIST_PADDING, START, Run
from toolmend.parsing.replies.reply import Reply, Rule

_NAME_BACKWARDS = re.compile(r"""[\w.\\/:-]{0,199}[^\W\d](?![\w.\\/:-])["']?""")
_FORMULA = re.compile(r"\[\w+\([a-z]\)")
# Unlike `O(n)` and `sqrt(2)`: a compound name, or a string, an object or nothing as argument.
_LIKE_A_TOOL = re.compile(r"""[^(]*(?:[_.]|\((?:["'{)]|\Z))""")
_COMPOUND_WORD = re.compile(r"print\(default_api\.|[^\W_]+\\?_|[a-z]+[A-Z]")
_ABOUT_CALLS = re.compile(r"\b(?:function|tool|call|invok)|函数|工具|调用", re.I)
_END_OF_REPLY = re.compile(r"[\s`]*(?:<[^<>]*>\s*)*\Z")


def fenced(reply: Reply, start: int, before: prose.Lead, end_of_block: re.Pattern[str]) -> int:
    """Takes the calls in a block of source code if it holds nothing else; returns their end."""
    run = Run(reply, start)
    fills_block = run.is_unbalanced or end_of_block.match(reply.text, run.end)
    is_program = not run.bracketed and (run.has_variables or _is_snippet(run, before))
    if fills_block and not is_program and _is_for_tools(run, before):
        reply.add(run.passage())
    return run.end


def _is_snippet(run: Run, before: prose.Lead) -> bool:
    """`app.run(debug=True)`, in an answer that says nothing of calling a tool."""
    reply = run.reply
    if not before.sentence or before.announces or reply.passages:
        return False
    speaks_of_calls = _ABOUT_CALLS.search(reply.text, max(0, run.start - 1000), run.start)
    return not (speaks_of_calls or _COMPOUND_WORD.match(reply.text, run.start))


def _is_for_tools(run: Run, before: prose.Lead) -> bool:
    """Whether calls are for tools, and not a program's or a formula."""
    text = run.reply.text
    if run.prints or before.introduces_code:
        return False
    if run.has_keywords or (run.bracketed and not _FORMULA.match(text, run.start)):
        return True
    is_whole_reply = not before.sentence and _END_OF_REPLY.match(text, run.end)
    return bool((is_whole_reply or before.announces) and _LIKE_A_TOOL.match(text, run.start))


def _unmarked(reply: Reply, start: int) -> int:
    run, before = Run(reply, start), prose.lead(reply, start)
    after = prose.trail(reply.text, run.end)
    if before.edge is Edge.CODE or not (before.apart or run.bracketed or after is Edge.LINE):
        return run.end
    if before.shows:
        return reply.resume(run.end, after_example=True)
    if not _is_for_tools(run, before):
        return run.end
    if not run.bracketed and prose.in_program(reply, start, run.end):
        return run.end

    if _stands(run, before, after):
        return reply.add(run.passage())
    on_several_lines = before.apart and "\n" in reply.text[start : run.end]
    is_list = on_several_lines or (run.bracketed and after is not Edge.CODE)
    if is_list and run.has_keywords and (before.announces or not before.is_hypothetical):
        return reply.add(run.passage(prose.in_doubt(start)))
    return run.end


def _stands(run: Run, before: prose.Lead, after: Edge) -> bool:
    """Whether calls are apart from the sentences around them, or end one that announces them."""
    if before.edge is not Edge.LINE and KEYWORD.search(before.sentence):
        return False  # The sentence mentions another call, which would be lost.
    if before.apart:
        return after in (Edge.LINE, Edge.SENTENCE) or run.is_unbalanced
    announced = before.announces if run.bracketed else before.announces_directly
    return announced and after is Edge.LINE and not before.is_hypothetical


def _at_bracket(reply: Reply, bracket: re.Match[str]) -> int:
    text, start = reply.text, bracket.start()
    if start > reply.prose_start and text[start - 1] in "\\\"'":
        start -= 1
    return _unmarked(reply, start)


def _at_parenthesis(reply: Reply, parenthesis: re.Match[str]) -> int:
    """Searching for "(" and looking back is much faster than trying every word as a name."""
    text, position = reply.text, parenthesis.start()
    name = _NAME_BACKWARDS.match(text[max(reply.prose_start, position - 202) : position][::-1])
    return _unmarked(reply, position - name.end()) if name else parenthesis.end()


RULES: list[Rule] = [
    (rf"\[(?={LIST_PADDING}{START.pattern})", _at_bracket),
    (r"\((?<=\w\()", _at_parenthesis),
]
