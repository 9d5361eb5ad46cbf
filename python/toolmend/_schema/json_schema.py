"""Validation against a JSON Schema."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from toolmend._schema.dialects import standard
from toolmend._schema.messages import Misfit, Problem, Unfit, clip, missing, path_in, shown
from toolmend._schema.options import Schema
from toolmend._schema.shapes import Path, Shape, Shapes
from toolmend._schema.validators import validator_of
from toolmend.errors import ToolDefinitionError

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

_Place = tuple[Path, Any, Shape, int]

_MAX_VISITS = 256


class SchemaContract:
    closed = False
    """Whether undeclared keys of nested objects would be lost rather than passed on."""

    def __init__(self, name: str, schema: Schema) -> None:
        try:
            schema = standard(schema)
            self._validator = validator_of(schema)
        except (ValueError, RecursionError) as error:
            reason = clip(str(error), 400)
            raise ToolDefinitionError(f"The schema of tool {name!r} is invalid: {reason}") from None
        self.shape = Shapes(schema).root

    def keywords(self, arguments: dict[str, Any], misfits: Sequence[Misfit]) -> dict[str, Any]:
        """What to call the function with. Raises Unfit."""
        # To the validator 1e23 is an integer, though its last digits are not those written.
        if misfits and any(type(each.value) is float for each in misfits):
            raise Unfit((), misfits)
        try:
            try:
                if not self._validator.is_valid(arguments):
                    raise self._refusal(arguments, misfits)
            except UnicodeEncodeError:
                self.keywords(_without_surrogates(arguments), misfits)
        except (TypeError, ValueError) as error:
            complaint = f"the arguments are not JSON, or are nested too deeply ({error})"
            raise Unfit([Problem((), complaint)], misfits) from None
        return arguments

    def _refusal(self, arguments: dict[str, Any], misfits: Sequence[Misfit]) -> Unfit:
        places = list(_places(arguments, self.shape))
        # Under nested unions, the validator's list of errors grows exponentially.
        if all(visits <= _MAX_VISITS for *_, visits in places):
            return Unfit(self._problems(self._validator.iter_errors(arguments), arguments), misfits)
        problems = _local_problems(places)
        if not (problems or misfits):
            problems = [Problem((), "the arguments fit none of the allowed forms")]
        return Unfit(problems, misfits)

    def _problems(self, errors: Iterable["ValidationError"], root: Any) -> Iterator[Problem]:
        for error in errors:
            path = path_in(root, error.instance_path)
            kind: Any = error.kind
            # Of a union's branches, the one of the value's own type says what is wrong.
            branches = [b for b in getattr(kind, "context", ()) if not _is_other_type(b, error)]
            if branches and all(branches):
                yield from self._problems(min(branches, key=len), root)
            elif error.schema_path[-1:] == ["required"]:
                yield missing((*path, kind.property), self.shape)
            else:
                yield self._problem(error, path, root)

    def _problem(self, error: "ValidationError", path: Path, value: Any) -> Problem:
        for step in path:
            value = value[step]
        if isinstance(value, float) and not math.isfinite(value):
            return Problem(path, f"needs a finite number, not {shown(value)}")
        if (shape := self.shape.at(path)) and not shape.allows(value):
            return Misfit(path, shape, value).problem
        return Problem(path, f"is invalid: {error.message}")


def _is_other_type(branch: list["ValidationError"], union: "ValidationError") -> bool:
    here = (error for error in branch if error.instance_path == union.instance_path)
    return any(error.schema_path[-1:] == ["type"] for error in here)


def _places(value: Any, shape: Shape, path: Path = (), visits: int = 1) -> Iterator[_Place]:
    """Each part of a value, with how often listing all errors would come by it."""
    visits *= max(len(shape.options), 1) if type(value) in (dict, list) else 1
    if type(value) is dict:
        shape = shape.narrowed(value, closed=False)
    yield path, value, shape, visits
    if type(value) is dict and dict not in shape.settled:
        for name, item in value.items():
            if inner := shape.field(name):
                yield from _places(item, inner, (*path, name), visits)
    elif type(value) is list and list not in shape.settled:
        for index, item in enumerate(value):
            yield from _places(item, shape.item(index), (*path, index), visits)


def _local_problems(places: list[_Place]) -> list[Problem]:
    """The missing fields and bad scalars, found without trying every branch of every union."""
    problems = []
    for path, value, shape, _ in places:
        if type(value) is dict:
            unset = shape.required.intersection(shape.unset(value))
            problems += [Problem((*path, name), "is missing") for name in sorted(unset)]
        elif type(value) is not list:
            problems += [Problem(path, f"is invalid: {error}") for error in shape.errors(value)]
    return problems


def _without_surrogates(value: Any) -> Any:
    """A stand-in of the same lengths for the validator, which takes only well-formed Unicode."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
