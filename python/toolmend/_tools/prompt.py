"""The system prompt that offers tools to a model without native ones."""

import json

from toolmend._tools.catalogue import Catalogue
from toolmend._wire import CHAT

# Hermes's tags, on which most open models are trained. The example is no valid call, so a model
# that only copies it runs nothing.
_PROMPT = """\
You can call these tools:
<tools>
{tools}
</tools>

To call a tool, write its name and arguments as JSON between these tags, and end your reply there:
<tool_call>
{{"name": <the tool's name>, "arguments": <a JSON object of its arguments>}}
</tool_call>

Write one such block for each call. The results come in the next message: never write them \
yourself. When you need no tool, answer in plain words."""


def write_prompt(catalogue: Catalogue) -> str:
    """Returns the prompt for the tools on offer. It is the same while they are."""
    lines = (json.dumps(tool, ensure_ascii=False) for tool in catalogue.define_tools(CHAT))
    return _PROMPT.format(tools="\n".join(lines))
