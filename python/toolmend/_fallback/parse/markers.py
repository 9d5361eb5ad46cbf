"""The markers of reasoning and of a turn's end. The caller has the table, and hands it over."""

import re
from collections.abc import Iterable, Sequence

from toolmend._lazy import cached_property

_PREFIX = "(?:[A-Za-z][A-Za-z0-9]{0,15}[:|_])?"
_SUFFIX = "(?::[A-Za-z0-9]{1,16})?"


class _Table:
    """Each pattern is compiled when a text first needs it."""

    tags: Sequence[str] = ()
    pairs: Sequence[tuple[str, str]] = ()
    lone: Sequence[str] = ()
    ends: tuple[str, ...] = ()

    @cached_property
    def opener(self) -> re.Pattern[str]:
        return self._pattern("<", (opener for opener, _ in self.pairs))

    @cached_property
    def lone_closer(self) -> re.Pattern[str]:
        return self._pattern("</", self.lone)

    def closer_of(self, opener: str) -> str:
        return dict(self.pairs).get(opener) or f"</{opener[1:]}"

    def end_marker(self, text: str, at: int) -> str:
        if not text.startswith(self.ends, at):
            return ""
        return next(marker for marker in self.ends if text.startswith(marker, at))

    def _pattern(self, start: str, others: Iterable[str]) -> re.Pattern[str]:
        tag = f"{start}{_PREFIX}(?ai:{'|'.join(map(re.escape, self.tags))}){_SUFFIX}>"
        return re.compile("|".join([tag, *map(re.escape, others)]))


MARKERS = _Table()


def set_markers(
    tags: Sequence[str],
    pairs: Sequence[tuple[str, str]],
    lone: Sequence[str],
    ends: Sequence[str],
    /,
) -> None:
    """To be called before any text is read."""
    MARKERS.tags, MARKERS.pairs, MARKERS.lone, MARKERS.ends = tags, pairs, lone, tuple(ends)
