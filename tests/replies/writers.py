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


def _tags(template):
    """Writes each argument into a template of KEY, TYPE and VALUE!."""

    def write(key, value):
        kind = "string" if isinstance(value, str) else "object"
        return template.replace("KEY", key).replace("TYPE", kind).replace("VALUE!", bare(value))

    return lambda arguments: "".join(write(*pair) for pair in arguments.items())


def _glm(prefix="", suffix=""):
    key, value = f"{prefix}arg_key{suffix}", f"{prefix}arg_value{suffix}"
    call = f"{prefix}tool_call{suffix}"
    arguments = _tags(f"<{key}>KEY</{key}>\n<{value}>VALUE!</{value}>\n")
    return _each(f"<{call}>NAME\nARGS!</{call}>", "\n", arguments=arguments)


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
_M3 = "]<]minimax[>["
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
    "python_fenced": _each("NAME(ARGS!)", ",\n  ", "```python\n[\n  ", "\n]\n```", _keywords),
    "python_quoted": _quoted,
    "gemini": _each("print(default_api.NAME(ARGS!))", "\n", "```tool_code\n", "\n```", _keywords),
    "qwen": _each("<tool_call>\n<function=NAME>\nARGS!</function>\n</tool_call>", arguments=_qwen),
    "glm": _glm(),
    "hunyuan": _glm(suffix=":9f3a77c1"),
    "k2_horizon": _glm("ifm|"),
    "longcat": _glm("longcat_"),
    "seed": _each(
        "<seed:tool_call>\n<function=NAME>\nARGS!</function>\n</seed:tool_call>",
        arguments=_tags("<parameter=KEY>VALUE!</parameter>\n"),
    ),
    "minicpm": _each(
        '<function name="NAME">ARGS!</function>',
        "\n",
        arguments=_tags('<param name="KEY"><![CDATA[VALUE!]]></param>'),
    ),
    "minimax_m3": _each(
        f'{_M3}<invoke name="NAME">ARGS!{_M3}</invoke>\n',
        before=f"{_M3}<tool_call>\n",
        after=f"{_M3}</tool_call>[e~[",
        arguments=_tags(f"{_M3}<KEY>VALUE!{_M3}</KEY>"),
    ),
    "kimi_k3": _each(
        '<|open|>call tool="NAME" index="1"<|sep|>ARGS!<|close|>call<|sep|>',
        before="<|open|>tools<|sep|>",
        after="<|close|>tools<|sep|><|close|>message<|sep|><|end_of_msg|>",
        arguments=_tags(
            '<|open|>argument key="KEY" type="TYPE"<|sep|>VALUE!<|close|>argument<|sep|>'
        ),
    ),
    "muse": _each(
        ' to=NAME<|message|><atem:function_calls>\n<atem:invoke name="NAME">\nARGS!</atem:invoke>\n'
        "</atem:function_calls>",
        "<|eom|><|start|>assistant",
        after="<|eot|>",
        arguments=_tags('<atem:parameter name="KEY">VALUE!</atem:parameter>\n'),
    ),
    "beam": _each(
        " to=NAME<|channel|>analysis <|constrain|>xml<|message|>ARGS!",
        "<|end|><|start|>assistant",
        after="<|call|>",
        arguments=_tags('<rfl:parameter name="KEY">\nVALUE!\n</rfl:parameter>'),
    ),
    "step3": _each(
        '<｜tool_call_begin｜>function<｜tool_sep｜><steptml:invoke name="NAME">ARGS!'
        "</steptml:invoke><｜tool_call_end｜>",
        before="<｜tool_calls_begin｜>",
        after="<｜tool_calls_end｜>",
        arguments=_tags('<steptml:parameter name="KEY">VALUE!</steptml:parameter>'),
    ),
    "apertus": _each('{"NAME": ARGS!}', ", ", "<|tools_prefix|>[", "]<|tools_suffix|>"),
    "plamo": _each(
        "<|plamo:begin_tool_request:plamo|><|plamo:begin_tool_name:plamo|>NAME"
        "<|plamo:end_tool_name:plamo|><|plamo:begin_tool_arguments:plamo|><|plamo:constrain|>json"
        "<|plamo:msg|>ARGS!<|plamo:end_tool_arguments:plamo|><|plamo:end_tool_request:plamo|>",
        before="<|plamo:begin_tool_requests:plamo|>",
        after="<|plamo:end_tool_requests:plamo|><|plamo:tag|>",
    ),
    "inkling": _each(
        '<|message_model|>NAME<|content_invoke_tool_json|>{"name": "NAME", "args": ARGS!}'
        "<|end_message|>"
    ),
    "solar": _each(
        "<|tool_call:begin|>k7x2<|tool_call:name|>NAME<|tool_call:args|>ARGS!<|tool_call:end|>",
        before="<|tool_calls|>",
        after="<|calls|>",
    ),
    "functionary": _each(">>>NAME\nARGS!"),
    "internlm": _each(f"<|action_start|> <|plugin|>\n{_OBJECT}<|action_end|>"),
    "gigachat": _each(f"<|function_call|>{_OBJECT}"),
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
    "json_fenced": _each(_OBJECT, ",\n", "```json\n[", "]\n```"),
    "openai": _openai,
}
BARE = {"llama_json", "json_fenced", "openai", *(form for form in WRITERS if "python" in form)}
