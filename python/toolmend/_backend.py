"""The one place that picks the Rust core or its pure-Python twin."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

__all__ = ["BACKEND", "core"]


def _choose() -> Literal["rust", "python"]:
    forced = os.environ.get("TOOLMEND_BACKEND", "")
    if forced not in ("", "rust", "python"):
        raise ImportError(f"TOOLMEND_BACKEND must be 'rust' or 'python', not {forced!r}")
    if forced == "python":
        return "python"
    # Only absence falls back: an extension that is there but fails to load raises below.
    if find_spec("toolmend._native") is not None:
        return "rust"
    if forced == "rust":
        raise ImportError("TOOLMEND_BACKEND=rust, but toolmend was installed without its Rust core")
    return "python"


BACKEND = _choose()

if TYPE_CHECKING:
    from toolmend import _native as core
else:
    core = import_module("toolmend._native" if BACKEND == "rust" else "toolmend._fallback")
