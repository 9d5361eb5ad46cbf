"""Writes values the ways models do, and makes values that are awkward to write."""

import json
import re

FRAGMENTS = [
    *"\"'\\{}[](),:=#/ \n\t`<>“”，：",
    *["a", "b1", "key", "Hello world", "true", "None", "12", "007", "1,5", "é", "汉字", "🍋"],
    *["//", "/*", "*/", "```", "<think>", "</think>", "<|im_end|>", "Observation:", "...", ", "],
    *['"x"', '"k": ', "C:\\Users", "\\d+", "\\n", "print(", "https://a.b/c", "\x00", "\ud83c"],
]
PROSE_STRINGS = [
    'She said "yes" and left.',
    'print("a", "b")',
    'row["id"] = f("x") + 1',
    '<a href="/x" title="Go home">',
    'SELECT "a", "b" FROM "t"',
    'git commit -m "fix: it"',
    '{"k": "v", "n": [1, "w"]}',
    'a 27" screen',
    "it's Bob's",
    "line one\nline two\n",
    'if a == "b":\n\treturn {"c": 1}',
]


def random_text(rng):
    if rng.random() < 0.2:
        return rng.choice(PROSE_STRINGS)
    return "".join(rng.choices(FRAGMENTS, k=rng.randrange(5)))


def random_value(rng, text, depth=0):
    roll = rng.random()
    if roll < 0.45:
        return text(rng)
    if roll < 0.75 or depth > 2:
        number = rng.choice([0, -7, 150, 12345678901234567890123, 2.5, -1e-7, 1e22])
        return rng.choice([True, False, None, number, number])
    if roll < 0.88:
        return [random_value(rng, text, depth + 1) for _ in range(rng.randrange(4))]
    return random_object(rng, text, depth + 1)


def random_object(rng, text=random_text, depth=0):
    keys = rng.sample(["a", "city", "dry_run", "max-n", "名", "two words"], rng.randrange(1, 4))
    return {key: random_value(rng, text, depth) for key in keys}


def plausible_text(rng):
    return rng.choice([*PROSE_STRINGS, "Oslo", "Cape Town", "a, b", "", "深蓝", "2031-04-09"])


FAULTS = [
    "single_quotes",
    "curly_quotes",
    "python_keywords",
    "bare_keys",
    "bare_values",
    "inner_quotes",
    "raw_newlines",
    "trailing_commas",
    "missing_commas",
    "comments",
    "full_width",
    "equals",
    "tuples",
]


def write(value, rng, faults):
    """`value` as JSON with each of `faults` here and there."""

    def has(fault):
        return fault in faults and rng.random() < 0.7

    def string(text, bare):
        if has(bare) and re.fullmatch(r"(?i)(?!true|false|null|none)[a-z]\w*", text, re.ASCII):
            return text
        if has("single_quotes"):
            return repr(text)
        body = json.dumps(text, ensure_ascii=rng.random() < 0.3)[1:-1]
        if has("inner_quotes") and bare == "bare_values":
            body = re.sub(r"\\.", lambda escape: escape[0].replace('\\"', '"'), body)
        if has("raw_newlines"):
            body = re.sub(r"\\.", lambda escape: escape[0].replace("\\n", "\n"), body)
        return f"“{body}”" if has("curly_quotes") else f'"{body}"'

    def joined(items):
        text = ""
        for index, item in enumerate(items):
            if index:
                text += "\n" if has("missing_commas") else "，" if has("full_width") else ", "
                text += rng.choice(["/* so */ ", " // and\n"]) if has("comments") else ""
            text += item
        return text + ("," if items and has("trailing_commas") else "")

    def any_value(value):
        if isinstance(value, dict):
            colon = "：" if has("full_width") else "=" if has("equals") else ": "
            members = [string(k, "bare_keys") + colon + any_value(v) for k, v in value.items()]
            return "{" + joined(members) + "}"
        if isinstance(value, list):
            items = joined([any_value(item) for item in value])
            return f"({items})" if len(value) != 1 and has("tuples") else f"[{items}]"
        if isinstance(value, str):
            return string(value, "bare_values")
        return repr(value) if has("python_keywords") else json.dumps(value)

    return any_value(value)


SURROUNDINGS = [
    lambda text: text,
    lambda text: f"```json\n{text}\n```",
    lambda text: f"Here's the call [1]: {text}\nThat's all.",
    lambda text: f'<think>Or {{"z": 1}}?</think>\n{text}',
    lambda text: f"<|python_tag|>{text}<|eom_id|>",
    lambda text: f'{text}\nObservation: {{"z": 1}}',
    lambda text: text + text,
    lambda text: f"[{text}]",
    lambda text: f"run({text})",
    json.dumps,
]
BRACKET_FAULTS = [
    lambda text: text[:-1],
    lambda text: text[1:],
    lambda text: text + "}",
    lambda text: "{" + text + "}",
]


def mangle(value, rng):
    text = write(value, rng, rng.sample(FAULTS, rng.randrange(4)))
    return rng.choice(BRACKET_FAULTS if rng.random() < 0.25 else SURROUNDINGS)(text)


def scramble(text, rng):
    """Random edits, after which the text has no right reading: for comparing the twins."""
    for _ in range(rng.randrange(4)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *FRAGMENTS]) + text[at + rng.randrange(3) :]
    return text[: rng.randrange(len(text) + 1)] if rng.random() < 0.1 else text
