"""Finding the tools that fit a request in plain words."""

from toolmend.embeddings import Embed
from toolmend.tools.search.index import SearchIndex

__all__ = ["Embed", "SearchIndex"]
