"""The table of the formats that mark a call, and of the signs and tokens that are no words.

Patterns here are the sources of expressions.
"""

from typing import NamedTuple

from toolmend._markers import END_TOKEN, FRAME_TOKEN, VENDOR_PREFIX, VENDOR_SUFFIX

# Markdown writers escape underscores, hence the backslash.
NAME = r"[^\W\d][\w.\\/:-]{0,199}"

_END = f"{VENDOR_SUFFIX}>"
_KEY = r"(?P<key>[^<>\"'\n]{1,200})"
_CALL_TAGS = r"(?i:tool_?calls?|function_?calls?|calls|tool_use|tool_code)"
# Looser than the table, since it is to notice the families that are not in it.
CALL_TAG = r"(?:\w{1,16}[:_])?(?i:(?:tool|function)_?calls?|invoke)"
MINIMAX = r"\]<\]minimax\[>\["


class Parameters(NamedTuple):
    """The tags of a format that gives each argument a tag of its own."""

    call: str
    """The tag that opens a call, by which a whole call is recognised inside a value."""
    key: str
    """What precedes a value. Its groups are `key`, and `string` or `json` if it tells the type."""
    value_end: str
    call_end: str
    padded: bool = False
    """Whether a line break on each side sets a value off from its tags."""


QWEN = Parameters(
    rf"<function={NAME}>",
    rf"""<parameter(?:=| name=)["']?{_KEY}["']?>""",
    r"</parameter/?>",
    r"</function>(?:\s*</tool_call>)?|</tool_call>|</invoke>",
    padded=True,
)
INVOKE = Parameters(
    rf'<{VENDOR_PREFIX}invoke name="{NAME}">',
    rf"""<{VENDOR_PREFIX}parameter name=["']{_KEY}["']"""
    r'(?: string="(?:(?P<string>true)|(?P<json>false))")? ?>',
    rf"</{VENDOR_PREFIX}parameter>",
    rf"</{VENDOR_PREFIX}invoke>",
)
GLM = Parameters(
    rf"<{VENDOR_PREFIX}tool_call{_END}{NAME}",
    rf"<{VENDOR_PREFIX}arg_key{_END}{_KEY}</{VENDOR_PREFIX}arg_key{_END}\s*"
    rf"(?:<{VENDOR_PREFIX}arg_type{_END}[^<>]{{0,80}}</{VENDOR_PREFIX}arg_type{_END}\s*)?"
    rf"(?:<{VENDOR_PREFIX}arg_value{_END}|(?=[^<\s]))",  # The value's opener may be lost.
    rf"</{VENDOR_PREFIX}arg_value{_END}",
    rf"</{VENDOR_PREFIX}tool_call{_END}",
)
# Either family's parameters, in a tag that is named after the tool.
IN_TOOL_TAG = QWEN._replace(call_end=r"</(?!parameter)[\w.-]{1,200}>")
MINICPM = Parameters(
    rf'<function name="{NAME}">', rf'<param name="{_KEY}">', "</param>", "</function>"
)
BEAM = Parameters(
    rf"to={NAME}<\|channel\|>[^\n]{{0,60}}<\|message\|>",
    rf'<rfl:parameter name="{_KEY}">',
    r"</rfl:parameter>",
    r"<\|(?:call|end)\|>",
    padded=True,
)
KIMI_K3 = Parameters(
    r"<\|open\|>call [^<>]{1,300}<\|sep\|>",
    r'<\|open\|>argument key="(?P<key>[^"\n]{1,200})"'
    r'(?: type="(?:(?P<string>string)|(?P<json>\w+))")?<\|sep\|>',
    r"<\|close\|>argument<\|sep\|>",
    r"<\|close\|>call<\|sep\|>",
)


class Format(NamedTuple):
    """One way to open a call or a block of calls.

    The text after the opener and header shows which body it is: another opener, JSON, a Python
    call or tagged parameters. Without a name in the header, the body must give it.
    """

    families: str
    opener: str
    """It begins with a literal character that is rare in prose, and has no groups."""
    header: str = ""
    """What must follow the opener, with the group `name` if it names the tool."""
    parameters: tuple[Parameters, ...] = ()
    padded: bool | None = None
    """Overrides `Parameters.padded` for the calls in this block."""
    behind: str = ""
    """The plain words before the opener's first character that belong to it."""


_NAMED = f"(?P<name>{NAME})"
_BAR = "[|｜]"
_SEPARATOR = rf"\s*<{_BAR}tool[▁_ ](?:sep|call_argument_begin){_BAR}>"
# Llama's ">" is often lost or mistyped.
_IN_TAG = rf"""["']?{_NAMED}["']? ?(?:/>|[>=,:]|\[\]|(?=[{{(]))>?"""
_RECIPIENT = rf"(?:functions\.)?{_NAMED}[^{{\n]{{0,200}}?(?:\n?<\|message\|>|(?=\{{))"
_TO_TOOL = r"(?!(?:self|user|commentary|developer|assistant)\b[^.-])"

FORMATS = (
    Format("Hermes, Qwen, GLM", "<tool_call>", parameters=(GLM,)),
    Format("Seed-OSS", "<seed:tool_call>", padded=False),
    Format("dots", "<dots_function_call>", padded=True),
    Format(
        "Hunyuan, LongCat, K2 Horizon, iQuest, Nemotron, and the blocks of "
        "DSML, GigaChat 3.5, MiniMax M2 and Muse",
        f"<{VENDOR_PREFIX}{_CALL_TAGS}{_END}",
        parameters=(GLM,),
    ),
    Format("Qwen XML, MiMo, Llama", r"<function(?:[=:/]| (?=[\w.-]+>))", _IN_TAG, (QWEN,)),
    Format("MiniCPM5", "<(?:function|tool_call) name=", _IN_TAG, (MINICPM, QWEN)),
    Format("Llama", rf"<function>(?={NAME} ?\{{)"),
    Format(
        "DSML, GigaChat 3.5, MiniMax M2, Muse, Step 3",
        f"<{VENDOR_PREFIX}invoke name=",
        _IN_TAG,
        (INVOKE, QWEN),
    ),
    Format("MiniMax M3", f"{MINIMAX}<tool_call>"),
    Format("MiniMax M3", f"{MINIMAX}<invoke name=", _IN_TAG),
    Format("Mistral, LM Studio", r"\[TOOL_(?:CALLS?|REQUEST)\]"),
    Format("Phi-4", r"\[(?<=functools\[)(?=\s*\{)", behind="functools"),
    Format("Llama", r"<\|python_(?:tag|start)\|>"),
    Format(
        "Granite, Phi-4, LFM2, Solar, GigaChat 3.1, Command R, Apertus",
        r"<\|(?:tool_calls?|tool_call_start|function_call|START_ACTION|tools_prefix)\|>",
    ),
    Format("GigaChat 3", r"<(?<=function call<)\|role_sep\|>", behind="function call"),
    Format("InternLM", r"<\|action_start\|> ?<\|plugin\|>"),
    Format("Gemini", r"```(?:tool(?:_code|_calls?|_use|(?=\r?\n))|function_call)\b"),
    Format(
        "DeepSeek, Kimi K2, Step 3",
        rf"<{_BAR}tool[▁_ ](?:calls|calls?_section)[▁_ ]begin{_BAR}>",
    ),
    Format(
        "DeepSeek, Kimi K2, Step 3",
        rf"<{_BAR}tool[▁_ ]call[▁_ ]begin{_BAR}>",
        rf"\s*(?:function{_SEPARATOR}(?=[\w<])|functions\.(?={NAME}:\d))?"
        rf"(?:(?P<name>{NAME}?)(?::\d+)?(?:{_SEPARATOR}|(?=[\s{{]))|(?=<))",
    ),
    Format(
        # Without its first token.
        "DeepSeek, Kimi K2, Step 3",
        rf"<(?<=function<){_BAR}tool▁sep{_BAR}>",
        _NAMED,
        behind="function",
    ),
    Format("Gemma", r"<(?:\|tool_call|start_function_call)>", rf"\s*(?:(?:call)?:)?{_NAMED}"),
    Format(
        "harmony, Beam, Muse",
        rf"<\|(?:start\|>assistant|channel\|>\w+) ?to={_TO_TOOL}",
        _RECIPIENT,
        (BEAM,),
    ),
    Format(
        # Their prompt may end inside the header.
        "harmony, Beam, Muse",
        rf"=(?<=\bto=){_TO_TOOL}(?={NAME}(?: json| code)? ?<\|)",
        _RECIPIENT,
        (BEAM,),
        behind="to",
    ),
    Format("Kimi K3", r"<\|open\|>tools<\|sep\|>"),
    Format(
        "Kimi K3",
        r"<\|open\|>call tool=",
        r'"(?P<name>[^"\n]{1,200})"[^<>]{0,40}<\|sep\|>(?:<\|open\|>json[^<>]{0,40}<\|sep\|>)?',
        (KIMI_K3,),
    ),
    Format("PLaMo 3", r"<\|plamo:begin_tool_requests:plamo\|>"),
    Format(
        "PLaMo 3",
        r"<\|plamo:begin_tool_request:plamo\|>",
        rf"\s*<\|plamo:begin_tool_name:plamo\|>{_NAMED}<\|plamo:end_tool_name:plamo\|>\s*"
        r"<\|plamo:begin_tool_arguments:plamo\|>(?:<\|plamo:constrain\|>json)?(?:<\|plamo:msg\|>)?",
    ),
    Format("Inkling", rf"<\|(?:message_model\|>{NAME}<\|)?content_invoke_tool_json\|>"),
    Format(
        "Solar",
        r"<\|tool_call:begin\|>",
        rf"[^<>]{{0,100}}<\|tool_call:name\|>{_NAMED}<\|tool_call:args\|>",
    ),
    Format("Functionary 3.2", rf">>>(?!all\n)(?={NAME}(?:\n\{{|\n?\Z))", _NAMED),
)

OPENER = "|".join(f"{row.opener}()" for row in FORMATS)
"""Any row's opener. The number of the group that matches tells the row."""

# What ends a call, in every format alike, as models mix closers and leave them out.
CLOSER = (
    rf"</tool_call>|</{VENDOR_PREFIX}(?:{_CALL_TAGS}|function|invoke){_END}"
    rf"|{MINIMAX}</(?:tool_call|invoke)>"
    r"|<(?:tool_call\||end_function_call)>|\[(?:/TOOL_CALLS?|END_TOOL_REQUEST)\]"
    r"|<\|(?:calls?|/tool_calls?|tools_suffix|END_ACTION|action_end|python_end)\|>"
    rf"|<{_BAR}tool[\w▁ ]{{0,20}}[_▁ :]end{_BAR}>|<\|plamo:end_tool_\w{{1,10}}:plamo\|>"
    r"|<\|close\|>(?:json|call|tools)<\|sep\|>"
)
# The inner parts of a call. Outside one, they show that its opener was lost or isn't known.
INNER_MARKERS = [
    rf"<{VENDOR_PREFIX}(?:parameter(?:=| name=)|arg_(?:key|value){_END})",
    rf"<{_BAR}(?:tool[▁_ ]sep|tool_call[_:](?:argument_begin|name|args)){_BAR}>",
    r"<\|open\|>argument ",
    rf"<\|?{CALL_TAG}[ :_][^<>\n]{{1,200}}>",
    r"\[ARGS\](?!\{)",
    # Harmony's recipient, with whatever a model garbled the rest of the header into.
    rf"=(?<=\bto=)functions\.(?!{NAME}(?: json| code)?\s*\{{)(?={NAME}\s[^{{\n]{{0,80}}\n?\{{)",
    # Harmony's arguments, without a recipient.
    r"<\|channel\|>commentary(?: ?(?:<\|constrain\|>)?json)?<\|message\|>(?=\s*\{)",
]

# The text that doesn't count as words. All that isn't listed here does.
TOKEN = (
    f"{END_TOKEN}|{FRAME_TOKEN}|{CLOSER}"
    r"|<\|(?:im_start|start_header_id|end_header_id|header_start|header_end|assistant|im_sep)\|>"
    r"(?:assistant\b)?"
    r"|<\|(?:START_OF_TURN|CHATBOT)_TOKEN\|>"
    # The end tokens of families that aren't listed.
    rf"|<[|｜]?{VENDOR_PREFIX}(?i:eo[st]|end[_▁ ]?of[_▁ ]?(?:turn|text|sentence|message))"
    f"{VENDOR_SUFFIX}[|｜]?>"
    r"|<\|channel\|>(?:commentary|analysis)? ?(?:<\|message\|>)?"
    r"|</?(?:response|json|tools?|function)>"
    r"|(?<=</s>)<s>|<(?:bos|pad|bot_end|extra_id_\d{1,3})>|<start_of_turn>model\b"
    r"|<\?xml[^<>\n]{0,80}>"
)
_SIGN = (
    r"\d{1,3}(?:[.)](?=\s|\Z)|、)"  # numbering
    r"|\\n|(?<!-)->|=>"
    r"|={3,}|#{3,}(?=[ \t\r]*\n)"  # rules
    # Separators, brackets and emphasis, but not SQL's comment sign or the box of a to-do list.
    r"""|(?!(?<!-)-- |\[ \] )[-,;.+&*_\\()\[\]{}"'`，；、。•→\ufeff\u200b]"""
    r"|and\b|then\b|json\b"
    r"|(?:(?<![^\n])|>>>)all\n"  # Functionary's recipient of text
    r"|Obs(?:erv?(?:at?(?:io?n?)?)?)?\s*\Z"  # what a stop sequence left of "Observation:"
)
# A reply may open with the header of its own turn.
_OWN_HEADER = r"\A\s*(?:[Aa]ssistant(?::|\r?\n)|### Response:)"
FILLER = rf"(?:{_OWN_HEADER}|)\s*(?:(?:(?=[<\[\]t])(?:{TOKEN})|{_SIGN})\s*)*"
