"""The phrases with which a reply makes, shows, offers or takes back a call."""

import re


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.I | re.M)


# In the sentence before a call.
INTENT = _any_of(
    r"\b(?:I['’]ll|I will|I(?:['’]m| am) going to|I need to|let me|let['’]s)\b"
    r"(?! not| never| know| show| explain| illustrate| demonstrate| give)"
)
THE_CALL = _any_of(
    r"^\W*(?:action|calling|(?:function|tool) calls?\W*$)", r"\b(?:the|my) (?:\w+ ){0,2}calls?\b"
)
CALL_AS_OBJECT = _any_of(r"\b(?:call(?:ing)?|use|run|invoke|execute|is|are)$")
EXAMPLE_FOLLOWS = _any_of(r"^\W*(?:here|below)(?: is|['’]s| are) (?:an|some) example", r"e\.g\.$")
EXAMPLE = _any_of(
    r"^\W*(?:for example|for instance|e\.g\.|as an (?:example|illustration)|hypothetically)",
    r"^\W*(?:an? |some )?(?:example|usage|syntax|(?:sample|typical) call)s?(?: \w+){0,2}\W*$",
    r"\b(?:is|['’]s) an example\b",
    r"\bthe format$",
    r"(?:例如|比如|示例|例えば)\W*$",
    r"\b(?:for example|for instance|e\.g\.|such as|por ejemplo|par exemple|zum beispiel"
    r"|(?:format|syntax|signature) is|formats (?:\w+ ){0,3}as follows"
    r"|models? (?:\w+ )?(?:respond|emit|output|write|produce)s?(?: with)?)\W*$",
    r"(?:\bnot|never|n['’]t) (?:do|call|run|execute|send|use)(?: th\w+(?: \w+){0,2}| it)?\W*$",
)
LOOKS_LIKE = _any_of(r"\blooks? (?:\w+ )?like (?:this|so|the following)\W*$")
_ASKS_LEAVE = (
    r"\b(?:(?:you(?:['’]d)? (?:want|like) me to|shall I|should I)"
    r" (?:run|call|execute|proceed|go ahead)|please (?:confirm|approve))\b"
)
AWAITS_USER = _any_of(
    _ASKS_LEAVE, r"\b(?:if|once|when|after) you (?:confirm|approve|provide|give|tell)"
)
REPORT = _any_of(
    r"\b(?<!be )(?<!have )(?:ran|called|was|were|failed|returned|wrote|sent|received|prints|outputs"
    r"|(?:it|this|which) returns|(?:output|response) (?:will|would) be)\W*$",
    r"^\W*(?:the |my )?available (?:tools|functions)(?: are| include)?\W*$",
)
HEDGE = _any_of(
    r"^\W*for example",
    r"\b(?:I (?:could|might)(?! not)|if you meant?|please provide|avoid calls?)\b[^.]*$",
)
HYPOTHESIS = _any_of(
    r"\b(?:can|could|would|might|if|unless|avoid|skip|without|like|example"
    r"|writes?|wrote|emits?|returned|called|ran|made|was)\b"
)
ABOUT_CODE = _any_of(
    r"\b(?:in python|snippet|script|program|(?:this|the|following) code)\b",
    r"\breturns\W*$",
    r"^\W*(?:here is |here['’]s )?(?:your|the|its) (?:\w+ )?(?:config\w*|definition|schema)\W*$",
)

# Anywhere before a call.
ABOUT_TOOLS = _any_of(r"\b(?:function|tool|call|invok)|函数|工具|调用")
ABOUT_TOOL_CALLS = _any_of(r"\b(?:function|tool) call")

# Between two calls.
CORRECTION = _any_of(
    r"(?:^|[.!?] |\b(?:oh|no|but),? )(?:wait|oops)[,.!]",
    r"\b(?:I meant\b|second thought|correction:|that(?:['’]s| is| was) wrong)",
)
ALTERNATIVE = _any_of(
    r"(?:^|[.!?] )[ *#]{0,6}(?:(?:or|actually|sorry|otherwise|option)\b|no[,.!])",
    r"^[ *#]{0,6}if\b[^\n.]{0,200}:",
    r"\b(?:alternatively|instead(?! of)|mistake|you (?:can|could) also)\b",
    r"\bcorrect(?:ed)? (?:\w+ )?(?:call|version)\b",
)

# After the last call.
WITHDRAWAL = _any_of(
    _ASKS_LEAVE,
    r"\b(?:just|only) an example\b",
    r"\bI (?:won['’]t|will not|shouldn['’]t|should not) (?:run|call|execute|do) (?:it|th[ia])",
)
