"""Finding the tools that fit a request in plain words."""

from toolmend._search.index import SearchIndex

__all__ = ["SearchIndex"]
