"""Walks a value beside its shape, mending a misfit where the shape leaves it one reading."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from toolmend._bind import conversions, markup, numbers, undeclared, unions
from toolmend._bind.conversions import NOTHING, short_number
from toolmend._bind.mends import mend
from toolmend._bind.messages import MAX_FAULTS, Misfit, Problem, Unfit, clip, field_name, shown
from toolmend._bind.options import KINDS
from toolmend._bind.paths import is_mangled_path
from toolmend._bind.screens import STRETCH, Screen, suspect_items
from toolmend._bind.shapes import READS, Path, Shape, name_at
from toolmend._bind.written import Written, inspect, lost_backslash
from toolmend.names import fold
from toolmend.parsing import MAX_DEPTH, RoundedFloat

ESCAPE_ADVICE = "double each backslash, or write a real control character like \\u0009"

_MAX_LABEL = 80
_MAX_READINGS = 4096


class Adjustment(NamedTuple):
    """A repair that took knowing the tool. `field` is empty where it concerns the whole call."""

    name: str
    field: str = ""


class Fitter:
    """Fits one written value to a shape. The input is never changed.

    `rule` judges undeclared keys: those of nested objects only if the `screen` is closed. For
    `null_is_absent` see `bind`. The methods take each place twice: as a `path`, and as the `label`
    that shows it.
    """

    def __init__(
        self, written: Written, screen: Screen, rule: undeclared.Rule, null_is_absent: bool | None
    ) -> None:
        self.adjustments: list[Adjustment] = []
        self.dropped: list[str] = []
        self.misfits: list[Misfit] = []
        self._problems: list[Problem] = []
        self._written = written
        self._screen = screen
        self._closed = screen.closed
        self._rule = rule
        self._null_is_absent = null_is_absent
        self._untyped = written.untyped
        self._most_misfits: float = MAX_FAULTS
        self._is_doomed = False
        # These describe the part that is being fitted.
        self._thorough = written.has_doubts
        self._is_decoded = written.is_decoded
        self._is_bare = False
        self._readings = 1
        self._objects: list[tuple[dict[str, Any], Shape]] = []

    def fit(self, value: Any, shape: Shape, *, is_decoded: bool = False) -> Any:
        """The fitted value. `adjustments`, `dropped` and `misfits` then tell how that went.

        `is_decoded` says that the value was taken out of a string. Raises Unfit.
        """
        self._root = shape
        value = (self._decoded if is_decoded else self._value)(value, shape, (), "")
        if self._problems:
            raise Unfit(self._problems)
        return value

    def _value(self, value: Any, shape: Shape, path: Path, label: str) -> Any:
        kind = type(value)
        if kind is dict and shape.is_record:
            return self._object(value, shape, path, label)
        if kind is list and shape.is_list:
            return self._array(value, shape, path, label)
        if kind is str and self._is_bare:
            return self._bare(value, shape, path, label)
        if kind is RoundedFloat or kind is float or kind is int:
            try:
                decoded = self._written.is_decoded
                value = numbers.exact(value, shape, closed=self._closed, decoded=decoded)
            except ValueError as error:
                self._refuse(path, str(error))
                return None
        elif kind is str:
            self._check_text(value, shape, path)
        if kind in KINDS and not conversions.fits(value, shape):
            return self._mended(value, shape, path, label)
        if kind is dict:
            value = self._member(value, shape, path, label)
        elif kind is list:
            value = self._array(value, shape, path, label)
        if shape.is_loose and self._closed and type(value) not in shape.settled:
            self._check_in_full(value, shape, path)
        return value

    def _check_in_full(self, value: Any, shape: Shape, path: Path) -> None:
        if not (self._is_doomed or self._problems) and (error := unions.complaint(value, shape)):
            self.misfits.append(Misfit(path, shape, value, error))
            self._is_doomed = True

    def _bare(self, text: str, shape: Shape, path: Path, label: str) -> Any:
        self._is_bare = False
        value = conversions.read_bare_text(text, shape, name_at(path))
        value = (self._value if value is text else self._decoded)(value, shape, path, label)
        self._is_bare = True
        return value

    def _decoded(self, value: Any, shape: Shape, path: Path, label: str) -> Any:
        """Fits a value that was taken out of a string, and that nobody has looked at yet."""
        outer = self._thorough, self._is_decoded
        self._thorough = self._thorough or inspect([value], is_decoded=True)[0]
        self._is_decoded = True
        value = self._value(value, shape, path, label)
        self._thorough, self._is_decoded = outer
        return value

    def _mended(self, value: Any, shape: Shape, path: Path, label: str) -> Any:
        if type(value) is float and conversions.is_whole(value, shape):
            return self._value(int(value), shape, path, label)  # To JSON they are one number.
        step, mended = mend(value, shape, path, self._written)
        if mended is NOTHING:
            self.misfits.append(Misfit(path, shape, value))
            if len(self.misfits) > self._most_misfits:
                self._give_up()
            return value
        self.adjustments.append(Adjustment(step, label))
        fit = self._decoded if step in ("text_to_array", "text_to_object") else self._value
        return fit(mended, shape, path, label)

    def _check_text(self, text: str, shape: Shape, path: Path) -> None:
        if not text and self._closed and shape.is_path_object:
            self._refuse(path, 'is an empty path: write "." for the working directory')
        if not text.isprintable():
            if is_mangled_path(text, name_at(path), shape.notes):
                complaint = f"is a path with a control character, {shown(text)}"
                self._refuse(path, f"{complaint}: double each backslash")
            elif self._may_have_lost_backslash and lost_backslash(text):
                complaint = f"has a backslash that was read as an escape, {shown(text)}"
                advice = "double each backslash" if self._is_decoded else ESCAPE_ADVICE
                self._refuse(path, f"{complaint}: {advice}")
        if not self._thorough:
            return
        if "<" in text and (named := set(map(fold, markup.parameters_named(text, name_at(path))))):
            unset = (name for given, outer in self._objects for name in outer.unset(given))
            if swallowed := next((name for name in unset if fold(name) in named), None):
                complaint = f"holds the markup of `{swallowed}`, which is unset"
                self._refuse(path, f"{complaint}: give each as an argument of its own")
        if text in self._written.bare_words:
            listed = shape.items[0] if "array" in shape.kinds and not shape.texts else shape
            if text not in listed.texts and (shape.allows(text) or not listed.members.meant(text)):
                self._refuse(path, f"is {text}, which is no literal value: put text in quotes")
            elif text in shape.texts:
                self.adjustments.append(Adjustment("bare_word", field_name(path)))

    @property
    def _may_have_lost_backslash(self) -> bool:
        return self._thorough and (self._is_decoded or self._written.has_doubtful_escape)

    def _array(self, value: list[Any], shape: Shape, path: Path, label: str) -> list[Any]:
        if len(path) > MAX_DEPTH:
            raise _too_deep(path)
        inner = shape.only_item
        settled: frozenset[type] = frozenset()
        items: Iterable[tuple[int, Any]] = enumerate(value)
        if inner and not (self._thorough or self._is_bare):
            settled = inner.settled
            if len(value) > STRETCH and shape.is_list and not shape.holds_path(name_at(path)):
                items = suspect_items(value, self._screen.of_part(shape).passes)
            if str in settled or list in settled:
                settled = settled - {str, list} if shape.holds_path(name_at(path)) else settled
        if len(label) > _MAX_LABEL:
            label = clip(label, _MAX_LABEL)
        fitted = value.copy()
        record = dict if inner and inner.is_record else None
        for index, item in items:
            kind = type(item)
            if kind not in settled:
                place = inner or shape.item(index)
                if kind is record:
                    fitted[index] = self._object(item, place, (*path, index), f"{label}[{index}]")
                else:
                    fitted[index] = self._value(item, place, (*path, index), f"{label}[{index}]")
        return fitted

    def _member(self, value: dict[str, Any], shape: Shape, path: Path, label: str) -> Any:
        """Fits an object to the members of a union that it may be meant for."""
        value = self._renamed(value, shape, path, label)
        union, shape = shape, shape.narrowed(value, closed=self._closed)
        outer = self._readings
        if self._closed:
            self._readings *= len(shape.options)
            if self._readings > _MAX_READINGS:
                complaint = "is nested too deeply in forms that nothing tells apart"
                raise Unfit([Problem(path, complaint)])
        value = self._object(value, shape, path, label)
        self._readings = outer
        if self._closed and unions.is_mixed(value, shape, union):
            self._refuse(path, unions.MIXED)
        return value

    def _object(self, value: dict[str, Any], shape: Shape, path: Path, label: str) -> Any:
        if len(path) > MAX_DEPTH:
            raise _too_deep(path)
        if len(label) > _MAX_LABEL:
            label = clip(label, _MAX_LABEL)
        prefix = f"{label}." if path else ""
        rules = shape.field_rules
        if value.keys() <= rules.keys():
            fitted = value.copy()
        else:
            value = self._renamed(value, shape, path, label)
            fitted = self._judged(value, shape, path, prefix)
        if self._thorough or self._is_bare or (self._untyped and not path):
            rules = {}
        self._objects.append((value, shape))
        for name, item in value.items():
            if name in rules:
                settled, inner, kind_tested, test = rules[name]
                kind = type(item)
                if kind in settled:
                    continue
                if kind is kind_tested:
                    if test(item):
                        continue
                elif kind is str and inner.is_number and (number := short_number(item, inner)):
                    fitted[name] = number
                    self.adjustments.append(_new(Adjustment, ("text_to_number", prefix + name)))
                    continue
            elif name in fitted:
                inner = shape.field(name) or shape.anything
                self._is_bare = self._is_bare if path else name in self._untyped
            else:
                continue
            if item is None and self._is_absent(name, inner, shape, value):
                self.adjustments.append(Adjustment("null_left_out", prefix + name))
                del fitted[name]
            else:
                fitted[name] = self._value(item, inner, (*path, name), prefix + name)
        self._objects.pop()
        return fitted

    def _renamed(self, value: dict[str, Any], shape: Shape, path: Path, label: str) -> Any:
        """The object with each key that differs from an unset field only in case or separators."""
        meant: dict[str, str] = {}
        # A member that takes any key takes this one as it is.
        unset = set() if shape.is_union and shape.is_open else set(shape.unset(value))
        for key in value:
            if not isinstance(key, str):
                raise Unfit([Problem(path, f"has a key that is not a string, {shown(key)}")])
            if unset and (name := shape.respelled(key)) in unset:
                meant[key] = name
                unset.remove(name)
                self.adjustments.append(Adjustment("key_renamed", f"{label}.{name}".lstrip(".")))
                if not path and key in self._untyped:
                    self._untyped |= {name}
        return {meant.get(key, key): item for key, item in value.items()} if meant else value

    def _judged(self, given: dict[str, Any], shape: Shape, path: Path, prefix: str) -> Any:
        """A copy without the undeclared keys that are dropped or refused."""
        fitted = given.copy()
        rule = self._rule if self._closed or not path else undeclared.pass_on
        refused = []
        for name in given:
            if shape.field(name) is not None:
                continue
            verdict = rule(name, given, shape)
            if verdict != "keep":
                del fitted[name]
            if verdict == "drop":
                self.dropped.append(clip(prefix + name, _MAX_LABEL))
                self.adjustments.append(Adjustment("undeclared_dropped", self.dropped[-1]))
            elif verdict == "refuse":
                refused.append(name)
        self._add(undeclared.problems(refused, given, shape, path))
        return fitted

    def _is_absent(self, name: str, inner: Shape, shape: Shape, siblings: dict[str, Any]) -> bool:
        if inner.allows(None) or name in shape.required or name not in shape.fields:
            return False
        if None in inner.keyword("default"):
            return True
        if self._null_is_absent is None:
            return shape.fields.keys() <= siblings.keys()
        return self._null_is_absent

    def _refuse(self, path: Path, complaint: str) -> None:
        self._add([Problem(path, complaint if path else f"it {complaint}")])

    def _add(self, problems: list[Problem]) -> None:
        self._problems += problems
        if len(self._problems) > MAX_FAULTS:
            raise Unfit(self._problems)

    def _give_up(self) -> None:
        """Stops at so many misfits, unless a validator may yet take them."""
        if self._closed:
            places = (m.path[:end] for m in self.misfits for end in range(len(m.path) + 1))
            is_sure = not any(s.keyword(READS) for s in map(self._root.at, places) if s)
        else:
            is_sure = not any(each.shape.allows(each.value) for each in self.misfits)
        if is_sure:
            raise Unfit(self._problems, self.misfits)
        self._most_misfits = float("inf")


_new = tuple.__new__  # Twice as quick as a named tuple's own.


def _too_deep(path: Path) -> Unfit:
    return Unfit([Problem(path[:1], f"is nested more than {MAX_DEPTH} levels deep")])
