"""A cached property that takes no lock.

Before Python 3.12, `functools.cached_property` holds one lock for all of a class's instances, so a
fork while another thread works out a value would hang the child.
"""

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
