"""Walks a value beside its shape, mending a misfit where the shape leaves it one reading."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolmend._backend import core
from toolmend._bind import conversions, envelopes, texts, undeclared, unions
from toolmend._bind.keywords import KINDS, BareText
from toolmend._bind.problems import (
    MAX_FAULTS,
    Misfit,
    Problem,
    Unfit,
    find_suspect_items,
    name_field,
    refuse,
    show_value,
)
from toolmend._bind.shapes import READS, Object, Path, Shape, get_name
from toolmend._bind.written import Written, cast_texts, is_doubtful_decoded
from toolmend.names import fold
from toolmend.parsing import MAX_DEPTH, RoundedFloat, has_doubtful_escape

_DOUBLING = "double each backslash"
_ESCAPE_ADVICE = f"{_DOUBLING}, or write a real control character like \\u0009"

_MAX_READINGS = 4096
# Pydantic makes thirty days of a duration's month, and 365 of its year.
_CALENDAR = re.compile(r"(?i)[+-]?P[^T]{0,60}[1-9][\d.,]{0,20}[YM]")
# Each level's screen may read all below it before it fails, so only the top levels ask it.
_SCREENED_DEPTH = 12
_new = tuple.__new__  # Twice as quick as a named tuple's own.


class Adjustment(NamedTuple):
    """A repair that took knowing the tool. `field` is empty where it concerns the whole call."""

    name: str
    field: str = ""


@dataclass(slots=True)
class Policy:
    """Everything in which tools and typed answers differ. For `null_is_absent` see `bind`."""

    rule: undeclared.Rule
    null_is_absent: bool | None
    wrappers: frozenset[str]
    is_own_name: envelopes.NameTest
    tool_name: str = ""


class Fitter:
    """Fits one written value to a shape, without changing the input.

    Afterwards `adjustments`, `dropped` and `misfits` tell how that went.
    """

    def __init__(self, written: Written, root: Shape, policy: Policy) -> None:
        self.adjustments: list[Adjustment] = []
        self.dropped: list[str] = []
        self.misfits: list[Misfit] = []
        self._problems: list[Problem] = []
        self._written = written
        self._root = root
        self._policy = policy
        self._is_doomed = False
        self._screened_depth = 0 if written.has_doubts else _SCREENED_DEPTH
        # These describe the part that is being fitted.
        self._is_doubtful = written.is_doubtful
        self._readings = 1
        self._objects: list[tuple[Object, Shape]] = []

    def fit(self, is_complete: bool) -> Any:
        """Mend the value as a whole, and then part by part. Raises Unfit or ParseError.

        `is_complete` is the provider's word that no text was lost.
        """
        written, shape, policy = self._written, self._root, self._policy
        outer = written.value
        if written.positional:
            outer = envelopes.name_positional(written.positional, outer, shape)
            self._note("positional_named")
        value, is_decoded = envelopes.unwrap(outer, shape, policy.is_own_name, policy.wrappers)
        if value is not outer:
            self._note("wrapper_removed")
        if is_decoded:
            self._is_doubtful = is_doubtful_decoded
        if parameter := envelopes.find_parameter(value, shape):
            self._note("wrapper_added")
            value = {parameter: value}
        if written.ends_open and not is_complete:
            text = written.text[written.start : written.end]
            envelopes.check_nothing_lost(value, shape, text, added=bool(parameter))
        value = self._fit_value(value, shape, ())
        if self._problems:
            raise Unfit(self._problems)
        if written.has_doubtful_escape:
            raise refuse(f"a backslash was read as an escape: {_ESCAPE_ADVICE}")
        return value

    def _note(self, repair: str, path: Path = ()) -> None:
        self.adjustments.append(_new(Adjustment, (repair, name_field(path))))

    def _fit_value(self, value: Any, shape: Shape, path: Path) -> Any:
        kind = type(value)
        if len(path) > MAX_DEPTH:
            raise refuse(f"is nested more than {MAX_DEPTH} levels deep", path[0])
        if kind is dict and shape.is_record:
            return self._fit_object(value, shape, path)
        if kind is list and shape.items and not shape.is_loose:
            return self._fit_array(value, shape, path)
        if kind is BareText:
            read = conversions.read_bare_text(str(value), shape, get_name(path))
            fit = self._fit_value if type(read) is str else self._fit_decoded
            return fit(read, shape, path)
        if kind is str:
            for complaint in self._judge_text(value, shape, path):
                self._refuse(path, complaint)
        elif kind in (int, float, RoundedFloat):
            try:
                value = conversions.fit_number(value, shape, self._written)
            except ValueError as error:
                self._refuse(path, str(error))
                return None
        if kind in KINDS and not shape.fits(value):
            return self._mend(value, shape, path)
        if kind is dict:
            value = self._fit_member(value, shape, path)
        elif kind is list:
            value = self._fit_array(value, shape, path)
        is_unchecked = shape.is_loose and shape.closed and type(value) not in shape.free_types
        is_refused = self._is_doomed or self._problems
        if is_unchecked and not is_refused and (reason := unions.find_complaint(value, shape)):
            self.misfits.append(Misfit(path, shape, value, reason))
            self._is_doomed = True
        return value

    def _fit_decoded(self, value: Any, shape: Shape, path: Path) -> Any:
        """Fit a value that was taken out of a string, and that nobody has looked at yet."""
        outer, self._is_doubtful = self._is_doubtful, is_doubtful_decoded
        value = self._fit_value(value, shape, path)
        self._is_doubtful = outer
        return value

    def _mend(self, value: Any, shape: Shape, path: Path) -> Any:
        if type(value) is float and conversions.is_whole(value, shape):
            return self._fit_value(int(value), shape, path)  # To JSON they are one number.
        found = conversions.mend(value, shape, path, self._written)
        if not found:
            if self._written.has_doubts:  # It goes on to a validator, which knows no `BareText`.
                value = cast_texts(value, str)
            self.misfits.append(Misfit(path, shape, value))
            if len(self.misfits) == MAX_FAULTS and not any(map(self._may_pass, self.misfits)):
                raise Unfit(self._problems, self.misfits)
            return value
        repair, mended = found
        self._note(repair, path)
        if repair in ("text_to_array", "text_to_object"):
            return self._fit_decoded(mended, shape, path)
        return self._fit_value(mended, shape, path)

    def _judge_text(self, text: str, shape: Shape, path: Path) -> Iterator[str]:
        """Complain of a string that would validate, and yet may not be what the model meant."""
        name, written = get_name(path), self._written
        if not text and shape.closed and shape.is_path_object:
            yield 'is an empty path: write "." for the working directory'
        if not text.isprintable():
            is_decoded = self._is_doubtful is is_doubtful_decoded
            if texts.is_mangled_path(text, name, shape.notes):
                yield f"is a path with a control character, {show_value(text)}: {_DOUBLING}"
            elif (is_decoded or written.has_doubtful_escape) and has_doubtful_escape(text):
                advice = _DOUBLING if is_decoded else _ESCAPE_ADVICE
                yield f"has a backslash that was read as an escape, {show_value(text)}: {advice}"
        if texts.may_hold_markup(text):
            yield from self._judge_markup(text, name)
        if written.has_escaped_quote and "'" in text and texts.holds_code(name):
            yield "has \\' in it: write ' for a quote, or \\\\' to keep the backslash"
        if shape.closed and "duration" in shape.keyword("format") and _CALENDAR.match(text):
            yield "has months or years, which vary in length: write days, as P30D"
        if text in written.bare_words:
            listed = shape.item(0) if "array" in shape.kinds and not shape.texts else shape
            if text not in listed.texts and (shape.allows(text) or not listed.respell_member(text)):
                yield f"is {text}, which is no literal value: put text in quotes"
            elif text in shape.texts:
                self._note("bare_word", path)

    def _judge_markup(self, text: str, name: str) -> Iterator[str]:
        tagged = set(map(fold, texts.find_tagged_names(text, name)))
        unset = (each for given, outer in self._objects for each in outer.unset(given))
        if tagged and (lost := next((each for each in unset if fold(each) in tagged), None)):
            advice = "give each as an argument of its own"
            yield f"holds the markup of `{lost}`, which is unset: {advice}"
        elif stray := texts.find_stray_markup(text, (name, self._policy.tool_name)):
            yield f"holds markup of the call, {stray}: give the value alone"

    def _fit_array(self, value: list[Any], shape: Shape, path: Path) -> list[Any]:
        if len(shape.items) != 1 or len(path) >= self._screened_depth:
            return [
                self._fit_value(each, shape.item(n), (*path, n)) for n, each in enumerate(value)
            ]
        fitted, test = value.copy(), self._is_doubtful
        [inner], label = shape.items, name_field(path)
        for index, item in find_suspect_items(value, lambda run: core.is_clean(run, shape, test)):
            if type(item) is dict and inner.is_record:
                fitted[index] = self._fit_object(item, inner, (*path, index), f"{label}[{index}].")
            elif not core.is_clean(item, inner, test):
                fitted[index] = self._fit_value(item, inner, (*path, index))
        return fitted

    def _fit_member(self, value: Object, union: Shape, path: Path) -> Any:
        """Fit an object to the members of a union that it may be meant for."""
        value = self._rename_keys(value, union, path)
        shape = union.narrow(value)
        outer = self._readings
        if shape.closed:
            self._readings *= len(shape.options)
            if self._readings > _MAX_READINGS:
                raise refuse("is nested too deeply in forms that nothing tells apart", *path)
        value = self._fit_object(value, shape, path)
        self._readings = outer
        if shape.closed and unions.is_mixed(value, shape, union):
            self._refuse(path, unions.MIXED)
        return value

    def _fit_object(self, value: Object, shape: Shape, path: Path, prefix: str = "") -> Any:
        """Fit an object of one form. `prefix` starts its fields' names, if the caller has it."""
        if value.keys() <= shape.fields.keys():
            fitted = value.copy()
        else:
            value = self._rename_keys(value, shape, path)
            if not (path or value.keys() <= shape.fields.keys()):
                value = self._mend_keys(value, shape)
            fitted = self._drop_undeclared(value, shape, path)
        screened = shape.fields if len(path) < self._screened_depth else {}
        self._objects.append((value, shape))
        test = self._is_doubtful
        for name, item in value.items():
            if name in screened:
                inner = screened[name]
                # The commonest mend, a number in quotes, takes a shortcut.
                if type(item) is str and inner.is_number:
                    if number := conversions.read_short_number(item, inner):
                        fitted[name] = number
                        if path and not prefix:
                            prefix = f"{name_field(path)}."
                        self.adjustments.append(_new(Adjustment, ("text_to_number", prefix + name)))
                        continue
                elif (not test and type(item) in inner.settled) or core.is_clean(item, inner, test):
                    continue
            elif name in fitted:
                inner = shape.field(name) or shape.shapes.anything
            else:
                continue
            if item is None and self._is_absent(name, inner, shape, value):
                self._note("null_left_out", (*path, name))
                del fitted[name]
            else:
                fitted[name] = self._fit_value(item, inner, (*path, name))
        self._objects.pop()
        return fitted

    def _rename_keys(self, value: Object, shape: Shape, path: Path) -> Any:
        """Rename each key that differs from an unset field only in case or separators."""
        meant: dict[str, str] = {}
        # A member that takes any key takes this one as it is.
        unset = set() if shape.is_union and shape.is_open else set(shape.unset(value))
        for key in value:
            if not isinstance(key, str):
                raise refuse(f"has a key that is not a string, {show_value(key)}", *path)
            if unset and (name := shape.find_field(key)) in unset:
                meant[key] = name
                unset.remove(name)
        return self._rename(value, meant, path)

    def _mend_keys(self, value: Object, shape: Shape) -> Any:
        """Mend the top level's keys that are flattened, or are a form of a missing one."""
        nested = envelopes.nest_keys(value, shape)
        if nested is not value:
            self._note("keys_nested")
        return self._rename(nested, envelopes.find_renaming(nested, shape, self._policy.tool_name))

    def _rename(self, value: Object, meant: dict[str, str], path: Path = ()) -> Any:
        for name in meant.values():
            self._note("key_renamed", (*path, name))
        return {meant.get(key, key): item for key, item in value.items()}

    def _drop_undeclared(self, given: Object, shape: Shape, path: Path) -> Any:
        """Copy an object without the undeclared keys that are dropped or refused."""
        rule = self._policy.rule if shape.closed or not path else "pass_on"
        dropped, refused = undeclared.judge_keys(given, shape, rule)
        fitted = given.copy()
        for name in dropped + refused:
            del fitted[name]
        for name in dropped:
            self._note("undeclared_dropped", (*path, name))
            self.dropped.append(self.adjustments[-1].field)
        self._add(undeclared.report_keys(refused, given, shape, path))
        return fitted

    def _is_absent(self, name: str, inner: Shape, shape: Shape, siblings: Object) -> bool:
        """Whether a null means that the field is left out."""
        if inner.allows(None) or name in shape.required or name not in shape.fields:
            return False
        if None in inner.keyword("default"):
            return True
        if self._policy.null_is_absent is None:
            return shape.fields.keys() <= siblings.keys()
        return self._policy.null_is_absent

    def _refuse(self, path: Path, complaint: str) -> None:
        self._add([Problem(path, complaint if path else f"it {complaint}")])

    def _add(self, problems: list[Problem]) -> None:
        self._problems += problems
        if len(self._problems) > MAX_FAULTS:
            raise Unfit(self._problems)

    def _may_pass(self, misfit: Misfit) -> bool:
        """Whether a validator may yet take it, so that the rest of the value must be fitted too."""
        around = (self._root.at(misfit.path[:end]) for end in range(len(misfit.path) + 1))
        return misfit.shape.allows(misfit.value) or any(s and s.keyword(READS) for s in around)
