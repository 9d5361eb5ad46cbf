"""Fits arguments to a tool's parameters with lossless steps only, then validates them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from toolmend import parsing
from toolmend._schema import envelopes, guards, positional, undeclared
from toolmend._schema.conversions import copied
from toolmend._schema.fitting import Adjustment, Fitter, is_settled
from toolmend._schema.messages import Misfit, Problem, Unfit, clip, shown
from toolmend.errors import ArgumentsError, UnknownToolError
from toolmend.names import NameIndex

if TYPE_CHECKING:
    from toolmend._core import Tool
    from toolmend.parsing.replies import FoundCall

__all__ = ["Adjustment", "BoundCall", "Ending", "Repairs", "bind", "copied", "is_cut_off"]

Ending = Literal["complete", "cut_off"]
Repairs = tuple[parsing.Repair | Adjustment, ...]

_RESOLVED_NAME = Adjustment("tool_name")
_NONE_UNTYPED = frozenset[str]()
_UNWRAPPED = Adjustment("wrapper_removed")


@dataclass(slots=True)
class BoundCall:
    """A call that is ready to run. `arguments` are JSON values; `keywords` go to the function."""

    tool: "Tool"
    asked: str
    arguments: dict[str, Any]
    keywords: dict[str, Any]
    repairs: Repairs = ()
    dropped: tuple[str, ...] = ()


def bind(
    tool: "Tool",
    arguments: "str | Mapping[str, Any] | FoundCall | None",
    *,
    asked: str | None = None,
    ending: Ending | None = None,
    drop_undeclared: undeclared.DropUndeclared = False,
    null_is_absent: bool | None = None,
    reply: str = "",
    resolve: Callable[[str], str] | None = None,
) -> BoundCall:
    """Bind arguments to a tool, or raise ParseError or ArgumentsError.

    `arguments` may be a call found in the text `reply`. `asked` is the name as the model wrote it,
    and `ending` what the provider said of the reply. `drop_undeclared` drops harmless undeclared
    arguments instead of refusing them. `resolve` gives the tool that a name in a wrapper means.

    `null_is_absent` says whether null, for an optional argument that can't be null, leaves it out.
    By default it does in an object that lists every declared field, as strict mode forces.
    """
    if asked is None:
        asked = tool.name
    contract = tool.contract
    shape = contract.shape
    misfits: Sequence[Misfit] = ()
    dropped: tuple[str, ...] = ()
    try:
        value, mended, text, ends_open, untyped = _read(arguments, is_cut_off(ending), reply)
        repairs: Repairs = mended
        if text is not arguments and (unnamed := getattr(arguments, "positional", ())):
            value = positional.named(unnamed, value, shape)
            repairs += (Adjustment("positional_named"),)
        if mended and text is arguments and (callee := parsing.callee(text, mended)):
            envelopes.check_name(callee, _name_test(tool, asked, resolve))
        if ends_open or untyped or not is_settled(value, shape):
            inner = envelopes.unwrap(value, shape, _name_test(tool, asked, resolve))
            if ends_open and ending != "complete":
                guards.check_nothing_lost(inner, shape, text)
            fitter = Fitter(
                closed=contract.closed,
                rule=undeclared.rule_for(drop_undeclared),
                null_is_absent=null_is_absent,
                untyped=untyped,
                text=text,
            )
            if inner is not value:
                repairs += (_UNWRAPPED,)
            value = fitter.fit(inner, shape)
            repairs += tuple(fitter.adjustments)
            misfits, dropped = fitter.misfits, tuple(fitter.dropped)
        if asked != tool.name:
            guards.check_name_holds_no_arguments(asked, tool.name, value)
            repairs = (_RESOLVED_NAME, *repairs)
        keywords = contract.keywords(value, misfits)
    except (Unfit, RecursionError) as error:
        reason = error if isinstance(error, Unfit) else "the arguments are nested too deeply."
        message = f"The call of `{clip(tool.name, 100)}` was refused: {reason}"
        raise ArgumentsError(message) from error.__cause__
    if tool.original is not None:
        keywords = value  # Another framework's tool runs its validators itself.
    return BoundCall(tool, asked, value, keywords, repairs, dropped)


def is_cut_off(ending: Ending | None) -> bool:
    """Raises ValueError for a provider's own word, lest "length" pass for a whole reply."""
    if ending not in (None, "complete", "cut_off"):
        raise ValueError(f'ending is "complete", "cut_off" or None, not {ending!r}')
    return ending == "cut_off"


def _read(
    arguments: Any, cut_off: bool, reply: str
) -> tuple[dict[str, Any], tuple[parsing.Repair, ...], str, bool, frozenset[str]]:
    """The values, their repairs, their text, whether it ends open, and which values are untyped."""
    if isinstance(arguments, str):
        value, repairs = parsing.read_arguments(arguments, cut_off=cut_off)
        ends_open = parsing.ends_open(arguments, repairs) if repairs else False
        return value, repairs, arguments, ends_open, _NONE_UNTYPED
    if type(arguments) is dict or arguments is None or isinstance(arguments, Mapping):
        return copied(arguments or {}), (), "", False, _NONE_UNTYPED
    if not hasattr(arguments, "untyped"):
        raise Unfit([Problem((), f"the arguments must be an object, not {shown(arguments)}")])
    call: FoundCall = arguments
    text = reply[call.start : call.end]
    return call.arguments, tuple(call.repairs), text, call.ends_open, call.untyped


def _name_test(
    tool: "Tool", asked: str, resolve: Callable[[str], str] | None
) -> Callable[[str], bool]:
    def is_own_name(written: str) -> bool:
        try:
            return (
                written == asked
                or (resolve or NameIndex([tool.name]).resolve)(written) == tool.name
            )
        except UnknownToolError:
            return False

    return is_own_name
