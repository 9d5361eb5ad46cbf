"""The pure-Python twin of `toolmend._native`."""

from toolmend._fallback.names import Ranker, Vocabulary, similarity, snake_case
from toolmend._fallback.parse import Refusal, Scanner, scan, sole_object_or
from toolmend._fallback.screen import ScreenBase, is_clean
from toolmend._fallback.search import Postings
from toolmend._fallback.stream import Preview, Stream

__all__ = [
    "Postings",
    "Preview",
    "Ranker",
    "Refusal",
    "Scanner",
    "ScreenBase",
    "Stream",
    "Vocabulary",
    "is_clean",
    "scan",
    "similarity",
    "snake_case",
    "sole_object_or",
]
