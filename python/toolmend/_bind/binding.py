"""Binds a tool's arguments: fits them without loss, then validates them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from toolmend import parsing
from toolmend._backend import core
from toolmend._bind import envelopes, written
from toolmend._bind.contracts import ModelContract, SchemaContract
from toolmend._bind.fitting import Adjustment, Fitter, Policy
from toolmend._bind.problems import Misfit, Unfit, clip, refuse, show_value
from toolmend._bind.undeclared import DropUndeclared
from toolmend.errors import ArgumentsError, UnknownToolError

if TYPE_CHECKING:
    from toolmend.parsing.replies import FoundCall

Ending = Literal["complete", "cut_off"]
Repairs = tuple[parsing.Repair | Adjustment, ...]

_RESOLVED_NAME = Adjustment("tool_name")


class Bindable(Protocol):
    """What binding needs of a tool."""

    name: str
    original: Any

    @property
    def contract(self) -> SchemaContract | ModelContract: ...


@dataclass(slots=True)
class BoundCall:
    """A call that is ready to run. `arguments` are JSON values; `keywords` go to the function."""

    tool: Any
    asked: str
    arguments: dict[str, Any]
    keywords: dict[str, Any]
    repairs: Repairs = ()
    dropped: tuple[str, ...] = ()


def bind(
    tool: Bindable,
    arguments: "str | Mapping[str, Any] | FoundCall | None",
    # The rest are for use as keywords. A `*` would make each call look up their defaults by name.
    asked: str | None = None,
    ending: Ending | None = None,
    drop_undeclared: DropUndeclared = False,
    null_is_absent: bool | None = None,
    reply: str = "",
    resolve: Callable[[str], str] = str,
) -> BoundCall:
    """Bind arguments to a tool, or raise ParseError or ArgumentsError.

    `arguments` may be a call found in the text `reply`. `asked` is the name as the model wrote it,
    and `ending` what the provider said of the reply. `drop_undeclared` drops harmless undeclared
    arguments instead of refusing them, or with "all" every one. `resolve` gives the tool that a
    name in a wrapper means.

    `null_is_absent` says whether null, for an optional argument that can't be null, leaves it out.
    By default it does in an object that lists every declared field, as strict mode forces.
    """
    if asked is None:
        asked = tool.name
    contract = tool.contract
    cut_off = ending is not None and is_cut_off(ending)
    if isinstance(drop_undeclared, str) and drop_undeclared != "all":
        raise ValueError(f'drop_undeclared is False, True or "all", not {drop_undeclared!r}')
    repairs: Repairs = ()
    misfits: Sequence[Misfit] = ()
    dropped: tuple[str, ...] = ()
    source = None
    try:
        if isinstance(arguments, str):
            value, read = parsing.read_arguments(arguments, cut_off)
            is_large = len(arguments) > written.LARGE_TEXT
            test = written.choose_test(arguments)
            # The usual call is clean, and then no record of its writing is needed.
            is_odd = read or (contract.has_decimals and written.may_hide_digits(arguments))
            if is_odd or "" in value or not core.is_clean(value, contract.shape, test):
                source = written.record_text(value, read, arguments, 0, len(arguments))
                if read and (callee := parsing.callee(arguments, read)):
                    envelopes.check_name(callee, _build_name_test(tool, asked, resolve))
        elif type(arguments) is dict or arguments is None or isinstance(arguments, Mapping):
            source = written.record_decoded(arguments or {})
        elif hasattr(arguments, "untyped"):
            source = written.record_call(arguments, reply)
        else:
            raise refuse(f"the arguments must be an object, not {show_value(arguments)}")
        if source is not None:
            value, repairs, is_large = source.value, source.repairs, source.is_large
            if not source.is_clean(contract.shape, contract.has_decimals) or "" in value:
                is_own_name = _build_name_test(tool, asked, resolve)
                policy = Policy(
                    drop_undeclared, null_is_absent, envelopes.WRAPPERS, is_own_name, tool.name
                )
                fitter = Fitter(source, contract.shape, policy)
                value = fitter.fit(ending == "complete")
                repairs = (*repairs, *fitter.adjustments)
                misfits, dropped = fitter.misfits, tuple(fitter.dropped)
        if asked != tool.name:
            envelopes.check_name_holds_no_arguments(asked, tool.name, value)
            repairs = (_RESOLVED_NAME, *repairs)
        keywords = contract.keywords(value, misfits, is_large)
    except (Unfit, RecursionError) as error:
        reason = error if isinstance(error, Unfit) else "the arguments are nested too deeply."
        message = f"The call of `{clip(tool.name, 100)}` was refused: {reason}"
        raise ArgumentsError(message) from error.__cause__
    if tool.original is not None and isinstance(contract, ModelContract):
        keywords = contract.prepare_revalidation(value, keywords)  # Another framework's tool.
    return BoundCall(tool, asked, value, keywords, repairs, dropped)


def is_cut_off(ending: Ending | None) -> bool:
    """Whether text was lost. Raises ValueError for another word, lest "length" pass as whole."""
    if ending not in (None, "complete", "cut_off"):
        raise ValueError(f'ending is "complete", "cut_off" or None, not {ending!r}')
    return ending == "cut_off"


def _build_name_test(
    tool: Bindable, asked: str, resolve: Callable[[str], str]
) -> envelopes.NameTest:
    def is_own_name(name: str) -> bool:
        try:
            return name == asked or resolve(name) == tool.name
        except UnknownToolError:
            return False

    return is_own_name
