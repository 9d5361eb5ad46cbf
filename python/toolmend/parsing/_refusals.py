"""The words for each reason why the grammar refuses a text."""

from toolmend.errors import ParseError, ParseErrorKind

_RESEND = "Send the complete JSON again; shorten it if it hit a length limit."
_ESCAPE_QUOTES = 'Close each string, and write a quote inside one as \\".'

# reason: kind, what is wrong, what to do
REASONS: dict[str, tuple[ParseErrorKind, str, str]] = {
    "cut_off": ("truncated", "The text is cut off", _RESEND),
    "cut_off_string": ("truncated", "The text is cut off inside the string that starts", _RESEND),
    "ambiguous_quote": ("ambiguous", "It is unclear where a string ends", _ESCAPE_QUOTES),
    "ambiguous_backslash": (
        "ambiguous",
        "A backslash could be an escape or a character in the string",
        "Write each literal backslash as \\\\, and use only the escapes of JSON.",
    ),
    "ambiguous_number": (
        "ambiguous",
        "A number has a comma inside",
        "Write it with a decimal point and no separators, or put a list in [ ].",
    ),
    "comma_in_number": (
        "ambiguous",
        "A comma may be part of a number or stand between two",
        "Write numbers with a decimal point and no separators, and a space after each comma.",
    ),
    "comment_for_values": (
        "ambiguous",
        "A comment stands in place of values",
        "Write out every value, and leave out comments.",
    ),
    "not_a_value": (
        "ambiguous",
        "There is no literal value",
        "Write text in double quotes, and the result in place of an expression or a variable.",
    ),
    "expected_key": ("ambiguous", "A key is missing", 'Write each member as "name": value.'),
    "expected_colon": (
        "ambiguous",
        "A key has no colon and value",
        'Write each member as "name": value, and a list in [ ].',
    ),
    "expected_comma": (
        "ambiguous",
        "A comma or a closing bracket is missing",
        f"Give one literal value at a time. {_ESCAPE_QUOTES}",
    ),
    "positional": ("ambiguous", "An argument has no name", "Write each one as name=value."),
    "repeated_argument": ("ambiguous", "An argument is given twice", "Give each one once."),
    "repeated_key": ("ambiguous", "A key is given again with another value", "Give each key once."),
    "unbalanced": (
        "ambiguous",
        "Brackets or quotes don't match, and could be mended in more than one way,",
        "Send valid JSON.",
    ),
    "fragment": (
        "ambiguous",
        "Only a part of the text can be read, the object",
        "Send one JSON object with all the arguments, and nothing around it.",
    ),
    "stray_argument": (
        "ambiguous",
        "An argument may stand outside the object",
        "Send one JSON object with all the arguments, and nothing around it.",
    ),
    "several_values": (
        "ambiguous",
        "There is a second, different value",
        "Send one JSON object; make a separate call for each set of arguments.",
    ),
    "no_object": (
        "no_object",
        "There is no JSON object in the text that starts",
        'Send one, such as {"name": "value"}.',
    ),
    "too_long": ("limit", "There is more than 16 MiB of text", "Send less."),
    "too_deep": ("limit", "Nesting is too deep (the limit is 256 levels)", "Flatten it."),
    "too_many_digits": ("limit", "An integer has more than 4,300 digits", "Send it as a string."),
}

_CONTEXT = 24


def refusal(text: str, reason: str, offset: int) -> ParseError:
    kind, problem, remedy = REASONS[reason]
    # repr keeps control characters and lone surrogates away from terminals and encoders.
    excerpt = repr(text[max(offset - _CONTEXT, 0) : offset + _CONTEXT]).replace("\\\\", "\\")
    return ParseError(f"{problem} at character {offset}, near {excerpt}. {remedy}", kind, offset)
