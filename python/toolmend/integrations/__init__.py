"""Adapters for other frameworks. Nothing else in toolmend imports them."""
