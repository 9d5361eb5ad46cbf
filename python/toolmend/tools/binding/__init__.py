"""Fits arguments to a tool's parameters with lossless steps only, then validates them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from toolmend.errors import ArgumentsError, UnknownToolError
from toolmend.names import NameIndex
from toolmend.parsing import arguments as parser
from toolmend.tools.binding import guards, undeclared, wrappers
from toolmend.tools.binding.fitting import Adjustment, Fitter
from toolmend.tools.binding.messages import Problem, Unfit, clip, shown

if TYPE_CHECKING:
    from toolmend.parsing.replies import FoundCall
    from toolmend.tools.tool import Tool

__all__ = ["Adjustment", "BoundCall", "Ending", "Repairs", "bind"]

Ending = Literal["complete", "cut_off"]
Repairs = tuple[parser.Repair | Adjustment, ...]

_RESOLVED_NAME = Adjustment("tool_name")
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
    drop_undeclared: bool = False,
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
    text, ends_open = "", False
    untyped: frozenset[str] = frozenset()
    repairs: Repairs = ()
    try:
        if isinstance(arguments, str):
            text = arguments
            value, repairs = parsed = parser.read_arguments(text, cut_off=ending == "cut_off")
            if repairs:
                ends_open = parser.ends_open(text, parsed.repairs)
                if callee := parser.callee(text, parsed.repairs):
                    wrappers.check_name(callee, _name_test(tool, asked, resolve))
        elif isinstance(arguments, dict | Mapping) or arguments is None:
            value = dict(arguments or ())
        elif hasattr(arguments, "untyped"):
            value, repairs = arguments.arguments, tuple(arguments.repairs)
            text = reply[arguments.start : arguments.end]
            ends_open, untyped = arguments.ends_open, arguments.untyped
        else:
            raise Unfit([Problem((), f"the arguments must be an object, not {shown(arguments)}")])

        if asked != tool.name:
            guards.check_name_holds_no_arguments(asked, tool.name, value)
            repairs = (_RESOLVED_NAME, *repairs)

        if not (ends_open or untyped) and shape.is_settled(value):
            keywords = contract.keywords(value, ())
            return BoundCall(
                tool, asked, value, keywords if tool.original is None else value, repairs
            )

        inner = wrappers.unwrap(value, shape, _name_test(tool, asked, resolve))
        if inner is not value:
            repairs += (_UNWRAPPED,)
        if ends_open and ending != "complete":
            guards.check_nothing_lost(inner, shape, text)
        fitter = Fitter(
            closed=contract.closed,
            rule=undeclared.drop_harmless if drop_undeclared else undeclared.refuse_all,
            null_is_absent=null_is_absent,
            untyped=untyped,
            text=text,
        )
        value = fitter.fit(inner, shape)
        keywords = contract.keywords(value, fitter.misfits)
    except (Unfit, RecursionError) as error:
        reason = error if isinstance(error, Unfit) else "the arguments are nested too deeply."
        message = f"The call of `{clip(tool.name, 100)}` was refused: {reason}"
        raise ArgumentsError(message) from error.__cause__
    # Another framework's tool validates for itself, so it gets the values untransformed.
    keywords = keywords if tool.original is None else value
    return BoundCall(
        tool, asked, value, keywords, (*repairs, *fitter.adjustments), tuple(fitter.dropped)
    )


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
