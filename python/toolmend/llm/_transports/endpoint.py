"""Where requests go, and which credentials may go with them."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from toolmend._redaction import is_secret_name
from toolmend.llm._results import LLMUsageError

OPENAI_URL = "https://api.openai.com/v1"
NO_KEY = "no-key"  # The SDKs insist on one, and would take OPENAI_API_KEY in its place.
TIMEOUT_SECONDS = 600
MAX_RETRIES = 2

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_PUBLIC_FIELDS = ("accept", "content-type", "user-agent", "api-version")
_LONGEST_STAND_IN = len("ollama")


class Endpoint:
    """It never changes. `params` are the extra parameters, which for LiteLLM may be credentials."""

    def __init__(
        self,
        base_url: str | None,
        api_key: object,
        timeout: float | None,
        max_retries: int | None,
        headers: Mapping[str, str],
        params: Mapping[str, object],
        client: Any = None,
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
        self.timeout = timeout or (None if client else TIMEOUT_SECONDS)
        self.max_retries = MAX_RETRIES if max_retries is None and not client else max_retries
        self.headers, self.params = dict(headers), params
        self._locate(self.base_url or _environment_url())

    def _locate(self, url: str) -> None:
        if not re.match(r"https?://[^/\s]", url, re.IGNORECASE):
            raise LLMUsageError("base_url must be a URL such as http://localhost:11434/v1.")
        self.url = url
        self.query = dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))
        self.is_openai = _origin(url) == _origin(OPENAI_URL)
        query = self.client.default_query if self.client else self.query
        self.is_azure = "api-version" in query or _origin(url)[1].endswith(_AZURE_HOSTS)
        # The OPENAI_* variables are meant for one server, and no other may see them.
        self.owns_environment = _origin(url) == _origin(_environment_url())
        inherited = os.environ.get("OPENAI_API_KEY") if self.owns_environment else None
        self.openai_key = None if self.client else self.api_key or _stripped(inherited)
        # The HTTP library's own complaint would quote the key.
        if not re.fullmatch("[ -~]*", self.openai_key or ""):
            raise LLMUsageError("The API key has a line break or a character outside ASCII in it.")

    def __deepcopy__(self, _: object) -> "Endpoint":
        return self

    def __getstate__(self) -> dict[str, Any]:
        """What the program gave, and none of the environment's credentials."""
        if self.client is not None:
            raise TypeError("An LLM with your own client can't be pickled: make it where it runs.")
        given = ("client", "base_url", "api_key", "timeout", "max_retries", "headers", "params")
        return {name: getattr(self, name) for name in given} | {"url": _public(self.url)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # The server stays the same, so that a key or a history goes to no other.
        here = self.base_url or _environment_url()
        self._locate(here if _public(here) == self.url else self.url)

    def secrets(self, sent_headers: Mapping[str, str]) -> Iterator[str]:
        """What a server might echo. `sent_headers` hold what an SDK found by itself."""
        url = urlsplit(self.url)
        own = [*self.headers.items(), *self.query.items()]
        values = [value for name, value in own if name.lower() not in _PUBLIC_FIELDS]
        named = [*self.params.items(), *sent_headers.items()]
        values += [str(value) for name, value in named if is_secret_name(name)]
        values += [self.openai_key or "", url.password or url.username or ""]
        values.append(str(getattr(self.client, "api_key", "")))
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
