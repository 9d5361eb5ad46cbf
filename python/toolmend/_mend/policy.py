"""Every intended difference between the entries through which a call can come."""

from typing import Any, Literal, NamedTuple

from toolmend._bind import DropUndeclared

TextCalls = Literal["strict", "any", "off"]

MAX_REPEATS = 10


class Policy(NamedTuple):
    """The options of planning. The first four are the user's."""

    drop_undeclared: DropUndeclared = False
    null_is_absent: bool | None = None
    text_calls: TextCalls = "strict"
    max_repeats: int | None = MAX_REPEATS
    can_pause: bool = False
    """Whether a call can wait for approval. If not, one that needs it is refused."""
    asks_again: bool = True
    """Whether a reply that is no answer, such as an empty one, is put back to the model."""
    sent_strict: bool = False
    """Whether tools were sent in strict mode where they can be, which forces nulls."""
    stop_sequences: bool = False
    """Whether one may have ended the reply inside a call, which looks like a finished reply."""
    takes_thought_calls: bool = False
    """Whether a lone call that ends the reasoning, with nothing after it, counts as made."""
    exact_names: bool = False
    """Whether names are our own writing, so that a tool that is gone has no stand-in."""

    def adjust(self, drop_undeclared: DropUndeclared, null_is_absent: bool | None) -> "Policy":
        """Returns the policy with the options of one call."""
        if drop_undeclared or null_is_absent is not None:
            return self._replace(drop_undeclared=drop_undeclared, null_is_absent=null_is_absent)
        return self


def make_policy(**options: Any) -> Policy:
    """Returns the policy with a user's options, or raises ValueError."""
    policy = Policy(**options)
    if policy.text_calls not in ("strict", "any", "off"):
        raise ValueError(f'text_calls is "strict", "any" or "off", not {policy.text_calls!r}')
    if (drop := policy.drop_undeclared) not in (False, True, "all"):
        raise ValueError(f'drop_undeclared is False, True or "all", not {drop!r}')
    if (most := policy.max_repeats) is not None and not (type(most) is int and most > 0):
        raise ValueError(f"max_repeats is a number above 0, or None, not {most!r}")
    return policy
