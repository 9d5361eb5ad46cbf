"""The pure-Python twin of `toolmend._native`."""

from toolmend._fallback.names import Ranker, similarity, snake_case

__all__ = ["Ranker", "similarity", "snake_case"]
