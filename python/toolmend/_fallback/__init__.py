"""The pure-Python twin of `toolmend._native`."""

from toolmend._fallback.names import Ranker, Vocabulary, similarity, snake_case
from toolmend._fallback.parse import Refusal, Scanner, scan, sole_object_or

__all__ = [
    "Ranker",
    "Refusal",
    "Scanner",
    "Vocabulary",
    "scan",
    "similarity",
    "snake_case",
    "sole_object_or",
]
