"""Where requests go, and which credentials may go with them."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from toolmend._redaction import is_secret_name
from toolmend._wire import Json
from toolmend.llm._results import LLMUsageError

OPENAI_URL = "https://api.openai.com/v1"
NO_KEY = "no-key"  # The SDKs insist on one, and would take OPENAI_API_KEY in its place.

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_PUBLIC_FIELDS = ("accept", "content-type", "user-agent", "api-version")
_LONGEST_STAND_IN = len("ollama")


class Endpoint:
    """A server, and how it is asked. It never changes.

    Args:
        params: The requests' parameters, which for LiteLLM may be credentials.
        pickled_url: The server of a pickled `LLM`. It stays the same, so that a key or a history
            goes to no other.
    """

    def __init__(
        self,
        base_url: str | None,
        api_key: object,
        timeout: float | None,
        max_retries: int | None,
        headers: dict[str, str],
        params: Json,
        client: Any = None,
        pickled_url: str = "",
    ) -> None:
        if hasattr(api_key, "get_secret_value"):
            api_key = api_key.get_secret_value()
        if not isinstance(api_key, str | None):
            raise LLMUsageError(f"api_key is text or a SecretStr, not {type(api_key).__name__}.")
        if timeout is not None and (not isinstance(timeout, int | float) or timeout <= 0):
            raise LLMUsageError(f"timeout is a number of seconds above 0, not {timeout!r}.")
        if max_retries is not None and (not isinstance(max_retries, int) or max_retries < 0):
            raise LLMUsageError(f"max_retries is a whole number from 0, not {max_retries!r}.")
        if client is not None:
            _check_client(client, has_rivals=bool(base_url or api_key))
            base_url = client.base_url
        self.client = client
        self.base_url, self.api_key = _stripped(base_url), _stripped(api_key)
        self.timeout, self.max_retries = timeout, max_retries
        self.headers, self.params = headers, params
        url = self.base_url or _environment_url()
        if pickled_url and pickled_url != _public(url):
            url = pickled_url
        if not re.match(r"https?://[^/\s]", url, re.IGNORECASE):
            raise LLMUsageError("base_url must be a URL such as http://localhost:11434/v1.")
        self.url = url
        self.query = dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))
        self.is_openai = _origin(url) == _origin(OPENAI_URL)
        query = client.default_query if client else self.query
        self.is_azure = "api-version" in query or _origin(url)[1].endswith(_AZURE_HOSTS)
        # The OPENAI_* variables are meant for one server, and no other may see them.
        self.owns_environment = _origin(url) == _origin(_environment_url())
        inherited = os.environ.get("OPENAI_API_KEY") if self.owns_environment else None
        self.openai_key = None if client else self.api_key or _stripped(inherited)
        # The HTTP library's own complaint would quote the key.
        if not re.fullmatch("[ -~]*", self.openai_key or ""):
            raise LLMUsageError("The API key has a line break or a character outside ASCII in it.")

    def __deepcopy__(self, _: object) -> "Endpoint":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Keeps what the program gave, and none of the environment's credentials."""
        if self.client:
            raise TypeError("An LLM with your own client can't be pickled: make it where it runs.")
        given = self.base_url, self.api_key, self.timeout, self.max_retries
        return Endpoint, (*given, self.headers, self.params, None, _public(self.url))

    def list_secrets(self, error: Any) -> Iterator[str]:
        """Yields what a server might echo. An error's request has what an SDK found by itself."""
        named = list(self.params.items())
        with suppress(AttributeError, RuntimeError):  # httpx raises if it has no request.
            named += error.request.headers.items()
        url = urlsplit(self.url)
        own = [*self.headers.items(), *self.query.items()]
        values: list[object] = [value for name, value in own if name.lower() not in _PUBLIC_FIELDS]
        values += [value for name, value in named if is_secret_name(name)]
        values += self.openai_key, url.password or url.username, self.client and self.client.api_key
        for value in values:
            if len(value := str(value).removeprefix("Bearer ")) > _LONGEST_STAND_IN:
                yield value


def _check_client(client: object, has_rivals: bool) -> None:
    openai = sys.modules.get("openai")
    if not (openai and isinstance(client, openai.OpenAI | openai.AsyncOpenAI)):
        raise LLMUsageError(
            "client is a client of the openai package, such as OpenAI() or AsyncAzureOpenAI(), "
            f"not {type(client).__name__}."
        )
    if has_rivals:
        raise LLMUsageError("A client has its own base_url and api_key: give neither beside it.")


def _environment_url() -> str:
    return _stripped(os.environ.get("OPENAI_BASE_URL")) or OPENAI_URL


def _stripped(text: object) -> str | None:
    """A value read from a file ends in a newline, and may start with a byte order mark."""
    return str(text or "").removeprefix("\ufeff").strip() or None


def _public(url: str) -> str:
    """Without the parts that may hold credentials."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower().removesuffix(":443")
    is_regional = host.endswith(".api.openai.com")
    return parts.scheme, "api.openai.com" if is_regional else host
