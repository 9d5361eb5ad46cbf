"""Finding the tools that fit a request in plain words."""

from toolmend.tools.search.index import SearchIndex

__all__ = ["SearchIndex"]
