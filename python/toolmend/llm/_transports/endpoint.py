"""Where requests go, and which credentials may go with them."""

import os
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlsplit

from toolmend.llm._errors import LLMUsageError

OPENAI_URL = "https://api.openai.com/v1"
NO_KEY = "no-key"  # The SDKs insist on one, and would take OPENAI_API_KEY in its place.

_SECRET_NAME = re.compile("(?:KEY|TOKEN|SECRET|PASSWORD|AUTH|AUTHORIZATION)$", re.IGNORECASE)
_MIN_SECRET_LENGTH = 7  # Shorter keys are stand-ins such as "none" and "ollama".


class Endpoint:
    """`params` are the extra request parameters, which for LiteLLM may be credentials."""

    def __init__(
        self,
        base_url: str | None,
        api_key: object,
        timeout: float,
        max_retries: int,
        headers: Mapping[str, str],
        params: Mapping[str, object],
    ) -> None:
        if hasattr(api_key, "get_secret_value"):
            api_key = api_key.get_secret_value()
        if not isinstance(api_key, str | None):
            raise LLMUsageError(f"api_key is text or a SecretStr, not {type(api_key).__name__}.")
        if not isinstance(timeout, int | float) or timeout <= 0:
            raise LLMUsageError(f"timeout is a number of seconds above 0, not {timeout!r}.")
        self.base_url, self.api_key = _stripped(base_url), _stripped(api_key)
        self.timeout, self.max_retries = timeout, max_retries
        self.headers, self.params = dict(headers), params
        environment_url = _stripped(os.environ.get("OPENAI_BASE_URL")) or OPENAI_URL
        self.url = self.base_url or environment_url
        if not re.match(r"https?://[^/\s]", self.url, re.IGNORECASE):
            raise LLMUsageError("base_url must be a URL such as http://localhost:11434/v1.")
        self.is_openai = _origin(self.url) == _origin(OPENAI_URL)
        # The OPENAI_* variables are meant for one server, and no other may see them.
        self.owns_environment = _origin(self.url) == _origin(environment_url)
        inherited = os.environ.get("OPENAI_API_KEY") if self.owns_environment else None
        self.openai_key = self.api_key or _stripped(inherited)
        # The HTTP library's own complaint would quote the key.
        if not re.fullmatch("[ -~]*", self.openai_key or ""):
            raise LLMUsageError("The API key has a line break or a character outside ASCII in it.")

    def redact(self, text: str) -> str:
        """Servers echo credentials in their errors, those that an SDK found by itself too."""
        url = urlsplit(self.url)
        named = [*os.environ.items(), *self.headers.items(), *self.params.items()]
        named += parse_qsl(url.query)
        values = [str(value) for name, value in named if _SECRET_NAME.search(name)]
        words = " ".join([*values, self.openai_key or "", url.password or ""]).split()
        for secret in sorted(words, key=len, reverse=True):
            if len(secret) >= _MIN_SECRET_LENGTH:
                text = text.replace(secret, "[redacted]")
        return text


def _stripped(text: object) -> str | None:
    """A value read from a file ends in a newline, and may start with a byte order mark."""
    return str(text or "").removeprefix("\ufeff").strip() or None


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower().removesuffix(":443")
    is_regional = host.endswith(".api.openai.com")
    return parts.scheme, "api.openai.com" if is_regional else host
