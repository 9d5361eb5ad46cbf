"""Keeps what is loaded on first use from hanging the child of a fork.

Before Python 3.12, `functools.cached_property` holds one lock for all of a class's instances, and
each import holds its module's. A child inherits the locks, but not the threads that free them.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        def __init__(self, work_out):
            self._work_out, self.__doc__ = work_out, work_out.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            # Of two threads' values the first stays, so that both get the same object.
            return vars(instance).setdefault(self._work_out.__name__, self._work_out(instance))


def _finish_imports() -> None:
    """Waits for the modules of this package that other threads are importing."""
    # Only this table also has those that are still being looked for.
    locks = sys.modules["importlib._bootstrap"]._module_locks
    awaited: set[str] = set()
    while names := {name for name in list(locks) if name.startswith("toolmend.")} - awaited:
        awaited |= names
        for name in names:
            import_module(name)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_imports)
