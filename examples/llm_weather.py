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


def get_temperature(city: str) -> str:
    """Get the temperature in a city."""
    degrees = {"lisbon": 24, "oslo": 4}.get(city.lower())
    return f"No station in {city}." if degrees is None else f"{degrees} degrees Celsius"


class Warmest(BaseModel):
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
        result = llm.run("Which is warmer now, Oslo or Lisbon?", [get_temperature], Warmest)
    except LLMError as error:
        sys.exit(str(error))
    for call in result.calls:
        print(f"{call.tool_name}({call.arguments}) -> {call.text}")
    print(f"{result.answer!r} after {result.steps} requests, {result.usage.total_tokens} tokens")


if __name__ == "__main__":
    main()
