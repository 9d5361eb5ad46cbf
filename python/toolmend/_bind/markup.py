"""Strings that swallowed the next argument, because a server misread the tags around them."""

import re
from collections.abc import Iterator

from toolmend.names import fold

_KEYWORD = r"(?<![A-Za-z])(?:param(?:eter)?|arg(?:ument)?)"
_NAME = r"([\w.$-]{1,100})"
_NAMING_TAGS = (
    # <parameter name="a">, <parameter=a>
    rf"""<[^<\n]{{0,40}}?{_KEYWORD}(?:\s{{1,4}}(?:name|key))? ?= ?["']?{_NAME}""",
    # <arg_key>a</arg_key>
    rf"<[^<>\s]{{0,40}}?{_KEYWORD}[_:-]?(?:key|name)[^<>\s]{{0,20}}>\s{{0,20}}{_NAME}",
    # The tokens that Gemma has for quotes, and the next key.
    rf"""<(?:\|"\||escape)> ?, ?{_NAME}:""",
)
_NAMING_TAG = "|".join(_NAMING_TAGS)
_CLOSER_AND_OPENER = rf"</{_NAME}>(?:\s|\]<\S{{1,20}}>\[){{0,40}}<{_NAME}>"
_TRACE = r"<(?:[/|]|escape>|[^<\n]{0,40}?(?:param|arg))"


def may_be_in(text: str) -> bool:
    """A quick test, which is true of every text in which `parameters_named` finds a name."""
    return re.search(_TRACE, text) is not None


def may_be_in_json(text: str) -> bool:
    """The same for the strings of a JSON text, where `<` and `/` may be escaped."""
    has_escaped = "\\" in text and "\\u003" in text
    return has_escaped or ("<" in text and ("<\\/" in text or may_be_in(text)))


def parameters_named(text: str, own: str) -> Iterator[str]:
    """The names that the value of the parameter `own` holds in the way that calls tag them."""
    for tag in re.finditer(_NAMING_TAG, text):
        yield tag[tag.lastindex or 0]
    for tags in re.finditer(_CLOSER_AND_OPENER, text):
        if fold(tags[1]) in (fold(own), "parameter", "param"):
            # With its opener before it, the closer belongs to a document in the string.
            if not re.search(rf"<{re.escape(tags[1])}[\s>]", text[: tags.start()]):
                yield tags[2]
            return
