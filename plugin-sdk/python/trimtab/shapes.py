"""Reads annotations as the shapes of JSON values, for decoding, encoding and schemas."""

import dataclasses
import enum
import functools
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, get_args, get_origin


@dataclass(frozen=True, kw_only=True, eq=False)
class Field:
    """More about a field or an item, as in `Annotated[int, Field(minimum=1)]`. The API server enforces the limits."""

    name: str | None = None
    """The name in JSON, where that is not the field's own in camelCase."""
    description: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    pattern: str | None = None
    min_length: int | None = None
    max_length: int | None = None
    min_items: int | None = None
    max_items: int | None = None
    schema: Mapping[str, Any] | None = None
    """Any other keywords, such as `x-kubernetes-validations`."""


@dataclass(frozen=True)
class Shape:
    kind: str
    """One of the values of `SCALARS`, or `integer or string`, `choice`, `list`, `map` or `record`."""
    of: Any = None
    """A choice's values by their JSON, the shape of the items, or a record's class."""
    is_optional: bool = False
    notes: tuple[Field, ...] = ()


@dataclass(frozen=True)
class Member:
    field: dataclasses.Field[Any]
    key: str
    shape: Shape
    has_default: bool

    @property
    def is_required(self) -> bool:
        return not self.has_default and not self.shape.is_optional


SCALARS: dict[Any, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    bytes: "base64",
    datetime: "time",
    Any: "any",
    object: "any",
}


def camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in others)


def shape_of(annotation: Any, place: str) -> Shape:
    """`place` names the annotation in an error."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        shape = shape_of(arguments[0], place)
        notes = tuple(note for note in arguments[1:] if isinstance(note, Field))
        return dataclasses.replace(shape, notes=shape.notes + notes)
    if origin in (typing.Union, types.UnionType):
        others = [one for one in arguments if one is not types.NoneType]
        is_optional = len(others) < len(arguments)
        if len(others) == 1:
            return dataclasses.replace(shape_of(others[0], place), is_optional=is_optional)
        if others in ([int, str], [str, int], [int, float], [float, int]):
            return Shape("number" if float in others else "integer or string", is_optional=is_optional)
    elif origin is Literal:
        return choice({value: value for value in arguments}, place)
    elif origin in (list, Sequence):
        return Shape("list", shape_of(arguments[0] if arguments else Any, place))
    elif origin in (dict, Mapping):
        if not arguments or arguments[0] is str:
            return Shape("map", shape_of(arguments[1] if arguments else Any, place))
    elif isinstance(annotation, typing.NewType):
        return shape_of(annotation.__supertype__, place)
    elif type(annotation).__name__ == "TypeAliasType":
        return shape_of(annotation.__value__, place)
    elif annotation is Any or (isinstance(annotation, type) and not arguments):
        if annotation in SCALARS:
            return Shape(SCALARS[annotation])
        if issubclass(annotation, enum.Enum):
            return choice({member.value: member for member in annotation}, place)
        if dataclasses.is_dataclass(annotation):
            return Shape("record", annotation)
    raise TypeError(
        f"{place}: {annotation!r} has no form in JSON; use str, int, float, bool, bytes, datetime, int | str, "
        "a Literal, an Enum, a dataclass, list[T], dict[str, T], T | None or Any"
    )


def choice(values: dict[Any, Any], place: str) -> Shape:
    given = {key: value for key, value in values.items() if key is not None}
    if {type(key) for key in given} not in ({str}, {int}, {bool}):
        raise TypeError(f"{place}: the choices must be all strings, all integers or all booleans")
    return Shape("choice", given, is_optional=None in values)


@functools.cache
def members(record: Any) -> tuple[Member, ...]:
    try:
        hints = typing.get_type_hints(record, include_extras=True)
    except NameError as error:
        raise TypeError(f"an annotation in {record.__name__} cannot be read: {error}") from None
    found: dict[str, Member] = {}
    for field in dataclasses.fields(record):
        place = f"{record.__name__}.{field.name}"
        shape = shape_of(hints[field.name], place)
        key = next((note.name for note in reversed(shape.notes) if note.name), camel_case(field.name))
        if key in found:
            raise TypeError(f"{place}: {found[key].field.name} is {key!r} in JSON too")
        found[key] = Member(field, key, shape, field.default is not MISSING or field.default_factory is not MISSING)
    return tuple(found.values())


def check(shape: Shape, within: tuple[type, ...] = ()) -> None:
    """Reads every annotation under a shape, so that a bad one fails now and not when a value first has that field."""
    if shape.kind in ("list", "map"):
        check(shape.of, within)
    elif shape.kind == "record" and shape.of not in within:
        for member in members(shape.of):
            check(member.shape, (*within, shape.of))
