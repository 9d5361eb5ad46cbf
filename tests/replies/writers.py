"""Writes calls, each a name and its arguments, as each format's chat template does."""

import json


def _json(value):
    return json.dumps(value, ensure_ascii=False)


def _each(template, separator="", before="", after="", arguments=_json):
    def write(calls):
        written = (template.replace("NAME", n).replace("ARGS!", arguments(a)) for n, a in calls)
        return before + separator.join(written) + after

    return write


def bare(value):
    return value if isinstance(value, str) else _json(value)


def _keywords(arguments):
    return ", ".join(f"{key}={value!r}" for key, value in arguments.items())


def _qwen(arguments):
    return "".join(f"<parameter={k}>\n{bare(v)}\n</parameter>\n" for k, v in arguments.items())


def _glm(arguments):
    return "".join(
        f"<arg_key>{k}</arg_key>\n<arg_value>{bare(v)}</arg_value>\n" for k, v in arguments.items()
    )


def _dsml(arguments):
    return "".join(
        f'<｜DSML｜parameter name="{k}" string="{_json(isinstance(v, str))}">{bare(v)}'
        "</｜DSML｜parameter>\n"
        for k, v in arguments.items()
    )


def _gemma(quote):
    def write(value):
        if isinstance(value, dict):
            return "{" + ",".join(f"{k}:{write(v)}" for k, v in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(write, value)) + "]"
        return quote + value + quote if isinstance(value, str) else _json(value)

    return write


def _quoted(calls):
    return _json([f"{name}({_keywords(arguments)})" for name, arguments in calls])


def _openai(calls):
    functions = ({"name": name, "arguments": _json(arguments)} for name, arguments in calls)
    return _json({"tool_calls": [{"type": "function", "function": f} for f in functions]})


_OBJECT = '{"name": "NAME", "arguments": ARGS!}'
_SECTION = {"before": "<｜tool▁calls▁begin｜>", "after": "<｜tool▁calls▁end｜>"}
WRITERS = {
    "react": _each("Thought: next.\nAction: NAME\nAction Input: ARGS!", "\n"),
    "react_fenced": _each("Action: NAME\nAction Input:\n```json\nARGS!\n```", "\n"),
    "hermes": _each(f"<tool_call>\n{_OBJECT}\n</tool_call>", "\n"),
    "mistral_list": _each(_OBJECT, ", ", "[TOOL_CALLS][", "]</s>"),
    "mistral": _each("[TOOL_CALLS]NAME[CALL_ID]a1B2c3D4e[ARGS]ARGS!"),
    "llama_json": _each('{"name": "NAME", "parameters": ARGS!}', "; "),
    "llama_tag": _each("<function=NAME>ARGS!</function>"),
    "python_list": _each("NAME(ARGS!)", ", ", "[", "]", _keywords),
    "python_lines": _each("NAME(ARGS!)", "\n", arguments=_keywords),
    "python_fenced": _each(
        "NAME(ARGS!)", ",\n  ", "Sure:\n```python\n[\n  ", "\n]\n```", _keywords
    ),
    "python_quoted": _quoted,
    "gemini": _each("print(default_api.NAME(ARGS!))", "\n", "```tool_code\n", "\n```", _keywords),
    "qwen": _each("<tool_call>\n<function=NAME>\nARGS!</function>\n</tool_call>", arguments=_qwen),
    "glm": _each("<tool_call>NAME\nARGS!</tool_call>", "\n", arguments=_glm),
    "deepseek_v3": _each(
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>NAME\n```json\nARGS!\n```<｜tool▁call▁end｜>",
        "\n",
        **_SECTION,
    ),
    "deepseek_v31": _each(
        "<｜tool▁call▁begin｜>NAME<｜tool▁sep｜>ARGS!<｜tool▁call▁end｜>", **_SECTION
    ),
    "dsml": _each(
        '<｜DSML｜invoke name="NAME">\nARGS!</｜DSML｜invoke>\n',
        before="<｜DSML｜tool_calls>\n",
        after="</｜DSML｜tool_calls>",
        arguments=_dsml,
    ),
    "harmony": _each(
        "<|start|>assistant to=functions.NAME<|channel|>commentary json<|message|>ARGS!<|call|>",
        before="<|channel|>analysis<|message|>Look it up.<|end|>",
    ),
    "kimi": _each(
        "<|tool_call_begin|>functions.NAME:0<|tool_call_argument_begin|>ARGS!<|tool_call_end|>",
        before="<|tool_calls_section_begin|>",
        after="<|tool_calls_section_end|>",
    ),
    "gemma": _each("<|tool_call>call:NAMEARGS!<tool_call|>", arguments=_gemma('<|"|>')),
    "function_gemma": _each(
        "<start_function_call>call:NAMEARGS!<end_function_call>", arguments=_gemma("<escape>")
    ),
    "json_fenced": _each(_OBJECT, ",\n", "On it.\n```json\n[", "]\n```"),
    "openai": _openai,
}
