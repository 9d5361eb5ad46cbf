"""Validation against a JSON Schema."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from toolmend._bind.messages import (
    MAX_FAULTS,
    Misfit,
    Problem,
    Unfit,
    clip,
    missing,
    path_in,
    shown,
)
from toolmend._bind.options import Schema
from toolmend._bind.problems import is_cheap_to_list, local_problems
from toolmend._bind.screens import Screen
from toolmend._bind.shapes import Path, Shapes
from toolmend._bind.validators import validator_of
from toolmend._schema import standardize_schema
from toolmend.errors import ToolDefinitionError

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError


class SchemaContract:
    has_decimals = False
    """Whether some field keeps more digits than a float has."""

    def __init__(self, name: str, schema: Schema) -> None:
        try:
            schema = standardize_schema(schema)
            self._validator = validator_of(schema)
        except (ValueError, RecursionError) as error:
            reason = clip(str(error), 400)
            raise ToolDefinitionError(f"The schema of tool {name!r} is invalid: {reason}") from None
        self.shape = Shapes(schema).root
        self.screen = Screen(self.shape, closed=False)

    def keywords(
        self, arguments: dict[str, Any], misfits: Sequence[Misfit], is_large: bool
    ) -> dict[str, Any]:
        """What to call the function with. Raises Unfit."""
        # To the validator 1e23 is an integer, though its last digits are not those written.
        if misfits and any(isinstance(each.value, float) for each in misfits):
            raise Unfit((), misfits)
        try:
            try:
                if not self._validator.is_valid(arguments):
                    raise self._refusal(arguments, misfits, is_large)
            except UnicodeEncodeError:
                self.keywords(_without_surrogates(arguments), misfits, is_large)
        except (TypeError, ValueError) as error:
            complaint = f"the arguments are not JSON, or are nested too deeply ({error})"
            raise Unfit([Problem((), complaint)], misfits) from None
        return arguments

    def _refusal(self, arguments: Any, misfits: Sequence[Misfit], is_large: bool) -> Unfit:
        if not is_large and is_cheap_to_list(arguments, self.shape):
            return Unfit(self._problems(self._validator.iter_errors(arguments), arguments), misfits)
        if misfits:
            return Unfit((), misfits)
        problems = list(islice(local_problems(arguments, self.shape), MAX_FAULTS))
        return Unfit(problems or [Problem((), "the arguments fit none of the allowed forms")])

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


def _without_surrogates(value: Any) -> Any:
    """A stand-in of the same lengths for the validator, which takes only well-formed Unicode."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
