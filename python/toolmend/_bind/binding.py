"""Binds a tool's arguments, or a typed answer: fits them without loss, then validates them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from toolmend import parsing
from toolmend._bind import envelopes, guards, positional, undeclared, written
from toolmend._bind.fitting import ESCAPE_ADVICE, Adjustment, Fitter
from toolmend._bind.json_schema import SchemaContract
from toolmend._bind.messages import Misfit, Problem, Unfit, clip, shown
from toolmend._bind.models import ModelContract, TypeContract
from toolmend._bind.written import LARGE_TEXT, Written
from toolmend.errors import ArgumentsError, UnknownToolError
from toolmend.names import NameIndex, fold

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


@dataclass(slots=True)
class _Options:
    """Everything in which tools and typed answers differ."""

    rule: undeclared.Rule
    null_is_absent: bool | None
    wrappers: frozenset[str]
    is_own_name: Callable[[str], bool]


_Fitted = tuple[Any, Repairs, Sequence[Misfit], tuple[str, ...]]


def bind(
    tool: Bindable,
    arguments: "str | Mapping[str, Any] | FoundCall | None",
    # The rest are for use as keywords. A `*` would make each call look up their defaults by name.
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
    arguments instead of refusing them, or with "all" every one. `resolve` gives the tool that a
    name in a wrapper means.

    `null_is_absent` says whether null, for an optional argument that can't be null, leaves it out.
    By default it does in an object that lists every declared field, as strict mode forces.
    """
    if asked is None:
        asked = tool.name
    contract = tool.contract
    cut_off = ending is not None and is_cut_off(ending)
    rule = undeclared.rule_for(drop_undeclared) if drop_undeclared else undeclared.refuse_all
    repairs: Repairs = ()
    misfits: Sequence[Misfit] = ()
    dropped: tuple[str, ...] = ()
    source, is_misfit = None, False
    try:
        # The usual call is clean, and then no record of its writing is needed.
        if isinstance(arguments, str):
            value, read = parsing.read_arguments(arguments, cut_off)
            is_large = len(arguments) > LARGE_TEXT
            has_tags = "<" in arguments or ("\\" in arguments and "\\u003" in arguments)
            if read or has_tags or not contract.screen.passes(value):
                source = written.from_text(value, read, arguments, 0, len(arguments))
                is_misfit = not (read or has_tags)
                if read and (callee := parsing.callee(arguments, read)):
                    envelopes.check_name(callee, _name_test(tool, asked, resolve))
        elif (
            type(arguments) is dict
            and not contract.has_decimals
            and written.is_plain(arguments)
            and contract.screen.passes(arguments)
        ):
            value, is_large = arguments.copy(), False
        else:
            source = _written(arguments, reply)
            source.has_doubts |= contract.has_decimals
        if source is not None:
            value, repairs, is_large = source.value, source.repairs, source.is_large
            if is_misfit or not _is_clean(source, contract):
                is_own_name = _name_test(tool, asked, resolve)
                options = _Options(rule, null_is_absent, envelopes.WRAPPERS, is_own_name)
                value, repairs, misfits, dropped = _fitted(source, contract, ending, options)
        if asked != tool.name:
            guards.check_name_holds_no_arguments(asked, tool.name, value)
            repairs = (_RESOLVED_NAME, *repairs)
        keywords = contract.keywords(value, misfits, is_large)
    except (Unfit, RecursionError) as error:
        reason = error if isinstance(error, Unfit) else "the arguments are nested too deeply."
        message = f"The call of `{clip(tool.name, 100)}` was refused: {reason}"
        raise ArgumentsError(message) from error.__cause__
    if tool.original is not None and isinstance(contract, ModelContract):
        keywords = contract.for_revalidation(value, keywords)  # Another framework's tool.
    return BoundCall(tool, asked, value, keywords, repairs, dropped)


def bind_answer(source: Written, contract: TypeContract, ending: Ending | None) -> Any:
    """The instance that a value in a reply stands for. Raises Unfit or ParseError."""
    if _is_clean(source, contract):
        return contract.validate(source.value, (), source.is_large)
    titles = set(map(fold, contract.shape.keyword("title")))
    options = _Options(
        undeclared.keep_unrelated, True, envelopes.ANSWER_WRAPPERS, lambda n: fold(n) in titles
    )
    value, _, misfits, _ = _fitted(source, contract, ending, options)
    return contract.validate(value, misfits, source.is_large)


def is_cut_off(ending: Ending | None) -> bool:
    """Raises ValueError for a provider's own word, lest "length" pass for a whole reply."""
    if ending not in (None, "complete", "cut_off"):
        raise ValueError(f'ending is "complete", "cut_off" or None, not {ending!r}')
    return ending == "cut_off"


def _written(arguments: Any, reply: str) -> Written:
    if hasattr(arguments, "untyped"):
        return written.from_call(arguments, reply)
    if arguments is None or isinstance(arguments, Mapping):
        return written.from_decoded(arguments or {})
    raise Unfit([Problem((), f"the arguments must be an object, not {shown(arguments)}")])


def _is_clean(source: Written, contract: SchemaContract | TypeContract) -> bool:
    if source.has_doubts or source.ends_open or source.untyped or source.positional:
        return False
    return contract.screen.passes(source.value)


def _fitted(
    source: Written,
    contract: SchemaContract | TypeContract,
    ending: Ending | None,
    options: _Options,
) -> _Fitted:
    """The value with every mend, its repairs, its misfits and the keys that were dropped."""
    shape, value = contract.shape, source.value
    steps = []
    if source.positional:
        value = positional.named(source.positional, value, shape)
        steps.append(Adjustment("positional_named"))
    inner, is_decoded = envelopes.unwrap(value, shape, options.is_own_name, options.wrappers)
    if inner is not value:
        steps.append(Adjustment("wrapper_removed"))
        if source.untyped:
            source.untyped = frozenset(() if is_decoded else inner)
    if parameter := envelopes.parameter_for(inner, shape):
        steps.append(Adjustment("wrapper_added"))
        inner = {parameter: inner}
        if source.untyped:
            source.untyped = frozenset({parameter})
    if source.ends_open and ending != "complete":
        text = source.text[source.start : source.end]
        guards.check_nothing_lost(inner, shape, text, added=parameter is not None)
    fitter = Fitter(source, contract.screen, options.rule, options.null_is_absent)
    value = fitter.fit(inner, shape, is_decoded=is_decoded)
    if source.has_doubtful_escape:
        raise Unfit([Problem((), f"a backslash was read as an escape: {ESCAPE_ADVICE}")])
    repairs: Repairs = (*source.repairs, *steps, *fitter.adjustments)
    return value, repairs, fitter.misfits, tuple(fitter.dropped)


def _name_test(
    tool: Bindable, asked: str, resolve: Callable[[str], str] | None
) -> Callable[[str], bool]:
    def is_own_name(name: str) -> bool:
        try:
            return name == asked or (resolve or NameIndex([tool.name]).resolve)(name) == tool.name
        except UnknownToolError:
            return False

    return is_own_name
