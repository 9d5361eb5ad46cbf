"""A model calls a tool and gives a typed answer. Only the model and the URL differ by server.

python examples/llm_weather.py qwen3 http://localhost:11434/v1    # Ollama
python examples/llm_weather.py local http://localhost:8080/v1     # llama-server --jinja
python examples/llm_weather.py gpt-6-luna                         # OpenAI, with OPENAI_API_KEY
"""

import argparse
import sys

from pydantic import BaseModel

from toolmend import LLM
from toolmend.llm import LLMError

# The smallest models call a tool only once they have seen it done. Others need just the question.
SHOWN = {"name": "get_temperature", "arguments": '{"city": "Oslo"}'}
MESSAGES = [
    {"role": "user", "content": "What is the temperature in Oslo?"},
    {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": SHOWN}]},
    {"role": "tool", "tool_call_id": "call_1", "content": "4 degrees"},
    {"role": "assistant", "content": '{"city": "Oslo", "degrees": 4}'},
    {"role": "user", "content": "What is the temperature in Lisbon?"},
]


def get_temperature(city: str) -> str:
    """Get the temperature in a city."""
    degrees = {"lisbon": 24, "oslo": 4}.get(city.lower())
    return f"No station in {city}." if degrees is None else f"{degrees} degrees"


class Reading(BaseModel):
    city: str
    degrees: int


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("base_url", nargs="?")
    options = parser.parse_args()

    llm = LLM(options.model, base_url=options.base_url)
    try:
        result = llm.run(MESSAGES, [get_temperature], Reading)
    except LLMError as error:
        sys.exit(str(error))
    for call in result.calls:
        print(f"{call.tool_name}({call.arguments}) -> {call.text}")
    print(f"{result.answer!r} after {result.steps} requests, {result.usage.total_tokens} tokens")


if __name__ == "__main__":
    main()
