"""Calls in Python's syntax that nothing marks, and that prose and programs resemble."""

import re

from toolmend.parsing.replies import _prose as prose
from toolmend.parsing.replies import _wording as wording
from toolmend.parsing.replies._prose import Edge
from toolmend.parsing.replies._python_syntax import KEYWORD, LIST_PADDING, START, Run
from toolmend.parsing.replies._reply import Passage, Reply, Rule, unclear

COMMENTS = r"\s*(?:(?:#|//)[^\n]*(?:\n\s*|\Z))*"
END_OF_BLOCK = re.compile(rf";?{COMMENTS}(?:`|~~~|\Z)")

_NAME_BACKWARDS = re.compile(r"""[\w.\\/:-]{0,199}[^\W\d](?![\w.\\/:-])["']?""")
_FORMULA = re.compile(r"\[\w+\([a-z]\)")
# Unlike `O(n)` and `sqrt(2)`: a compound name, or a string, an object or nothing as argument.
_LIKE_A_TOOL = re.compile(r"""[^(]*(?:[_.]|\((?:["'{)]|\Z))""")
_COMPOUND_WORD = re.compile(r"print\(default_api\.|[^\W_]+\\?_|[a-z]+[A-Z]")
# A class, or an object that programs commonly use.
_OF_A_PROGRAM = re.compile(r"\[?(?:[A-Z](?:[a-z]*|[A-Z]*)\(|(?:df|pd|np|plt|ax|sns|os|self)\.)")
_END_OF_REPLY = re.compile(r"[\s`]*(?:<[^<>]*>\s*)*\Z")
_WRAPPING_BEFORE = re.compile(r"""[\s({<"']{0,20}""")
_WRAPPING_AFTER = re.compile(r"""[\s)}>"']*\Z""")
_COMMENT_SIGNS = ("# ", "// ")


def fenced(reply: Reply, start: int, before: prose.Lead, language: str) -> int:
    """Takes the calls in a block of source code if it holds nothing else; returns their end."""
    run = Run(reply, start)
    fills_block = run.is_unbalanced or END_OF_BLOCK.match(reply.text, run.end)
    is_program = not run.bracketed and (run.has_variables or _is_snippet(run, before, language))
    if fills_block and not is_program and not before.disowns and _is_for_tools(run, before):
        reply.add(run.passage(doubtful=before.hedges))
    return run.end


def _is_snippet(run: Run, before: prose.Lead, language: str) -> bool:
    """`app.run(debug=True)`, in an answer that says nothing of calling a tool."""
    reply = run.reply
    is_tool_like = language.startswith("py") and _COMPOUND_WORD.match(reply.text, run.start)
    if is_tool_like or not before.sentence or reply.passages:
        return False
    return not (before.announces or prose.mentions(reply, run.start, wording.ABOUT_TOOLS))


def _is_for_tools(run: Run, before: prose.Lead) -> bool:
    """Whether calls are for tools, and not a program's or a formula."""
    reply, text = run.reply, run.reply.text
    if _is_program_text(run, before):
        return False
    if run.has_keywords or (run.bracketed and not _FORMULA.match(text, run.start)):
        return True
    is_whole_reply = not before.sentence and _END_OF_REPLY.match(text, run.end)
    is_expected = before.announces or (reply.passages and not run.has_variables)
    is_placed = is_whole_reply or (before.apart and is_expected)
    return bool(is_placed and _LIKE_A_TOOL.match(text, run.start))


def _is_program_text(run: Run, before: prose.Lead) -> bool:
    """Programs seldom hold a bare list of calls, so it takes more to dismiss one."""
    follows_words = bool(before.sentence) and not before.announces
    by_name = follows_words and bool(_OF_A_PROGRAM.match(run.reply.text, run.start))
    if run.bracketed:
        return by_name and (before.introduces_code or not before.apart)
    return run.prints or by_name or before.introduces_code


def _unmarked(reply: Reply, start: int) -> int:
    text, run = reply.text, Run(reply, start)
    fills_reply = _WRAPPING_BEFORE.fullmatch(text, 0, start) and _WRAPPING_AFTER.match(
        text, run.end
    )
    if fills_reply and run.has_keywords and not run.prints:
        return reply.add(run.passage())

    before, after = prose.lead(reply, start), prose.trail(text, run.end)
    if before.edge is Edge.CODE or not (before.apart or run.bracketed or after is Edge.LINE):
        return run.end
    if before.disowns:
        return reply.resume(run.end, after_example=True)
    if not _is_for_tools(run, before):
        return run.end
    is_comment = text.endswith(_COMMENT_SIGNS, 0, start)
    if not run.bracketed and (is_comment or prose.in_program(reply, start, run.end)):
        return run.end

    if _stands(run, before, after):
        return reply.add(run.passage(doubtful=before.hedges))
    on_several_lines = before.apart and "\n" in text[start : run.end]
    is_list = on_several_lines or (run.bracketed and after is not Edge.CODE)
    if is_list and run.has_keywords and (before.announces or not before.is_hypothetical):
        return reply.add(run.passage(doubtful=True))
    return run.end


def _stands(run: Run, before: prose.Lead, after: Edge) -> bool:
    """Whether calls are apart from the sentences around them, or end one that announces them."""
    if before.edge is not Edge.LINE and KEYWORD.search(before.sentence):
        return False  # The sentence mentions another call, which would be lost.
    if before.apart:
        return after in (Edge.LINE, Edge.SENTENCE) or run.is_unbalanced
    if run.bracketed:
        announced = before.announces or (before.takes_call and run.has_keywords)
    else:
        announced = before.announces and before.takes_call
    return announced and after is Edge.LINE and not before.is_hypothetical


def _misshapen(reply: Reply, reply_as_list: re.Match[str]) -> int:
    """`[func_name=f, a=1]`, `[f, a=1]` and `[Get Tides(a=1)]` are calls gone wrong."""
    error = unclear("Write each call as tool_name(key=value)", 0)
    return reply.add(Passage(0, reply_as_list.end(), error=error))


def _at_bracket(reply: Reply, bracket: re.Match[str]) -> int:
    text, start = reply.text, bracket.start()
    if start > reply.prose_start and text[start - 1] in "\\\"'":
        start -= 1
    return _unmarked(reply, start)


def _at_parenthesis(reply: Reply, parenthesis: re.Match[str]) -> int:
    """Searching for "(" and looking back is much faster than trying every word as a name."""
    position = parenthesis.start()
    name = _NAME_BACKWARDS.match(reply.prose_before(position, 202)[::-1])
    return _unmarked(reply, position - name.end()) if name else parenthesis.end()


RULES: list[Rule] = [
    (rf"\[(?={LIST_PADDING}{START.pattern})", _at_bracket),
    (r"\((?<=\w\()", _at_parenthesis),
    (r"\[(?<=\A\[)[^\W_]+[_.][\w.]+(?:=|, ?\w+=)[^\n]*\]\s*\Z", _misshapen),
    (r"\[(?<=\A\[)\w+(?: \w+){1,9}\(\w+=[^\n]*\]\s*\Z", _misshapen),
]
