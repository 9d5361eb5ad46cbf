"""The build backend: maturin compiles, and hatchling builds whatever needs no Rust.

A failed compile never falls back to pure Python, since nobody would notice the slower install.
"""

import os
import shutil
from collections.abc import Callable
from importlib import import_module

PURE = os.environ.get("TOOLMEND_PURE", "").strip().lower() not in ("", "0", "false", "no")
MATURIN = "maturin>=1.9.4,<2"
HATCHLING = "hatchling>=1.27"
WAY_OUT = (
    "Install or update Rust (https://rustup.rs), or set TOOLMEND_PURE=1 and install again to get "
    "toolmend in pure Python, which gives the same results more slowly."
)

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def _maturin(hook: str) -> Callable[..., str]:
    def build(*arguments: object, **options: object) -> str:
        if shutil.which("cargo") is None:
            raise SystemExit(
                f"toolmend's core is written in Rust, but cargo is not on PATH.\n{WAY_OUT}"
            )
        try:
            return getattr(import_module("maturin"), hook)(*arguments, **options)
        except SystemExit:
            raise SystemExit(f"toolmend's Rust core failed to build.\n{WAY_OUT}") from None

    return build


def _hatchling(hook: str) -> Callable[..., str]:
    def build(*arguments: object, **options: object) -> str:
        return getattr(import_module("hatchling.build"), hook)(*arguments, **options)

    return build


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    return [HATCHLING if PURE else MATURIN]


def get_requires_for_build_editable(config_settings: object = None) -> list[str]:
    return [HATCHLING, "editables"] if PURE else [MATURIN]


def get_requires_for_build_sdist(config_settings: object = None) -> list[str]:
    return [HATCHLING]


_builder = _hatchling if PURE else _maturin
build_wheel = _builder("build_wheel")
build_editable = _builder("build_editable")
build_sdist = _hatchling("build_sdist")
