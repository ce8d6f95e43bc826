"""Between JSON and dataclasses."""

import binascii
import dataclasses
import enum
import json
from datetime import datetime, timezone
from typing import Any, TypeVar, cast

from .objects import Parent
from .shapes import Shape, members, shape_of

T = TypeVar("T")

PLAIN: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "integer or string": (int, str),
}


class Mismatch(ValueError):
    """A value does not fit its annotation. The message has its path but not the value, which may be secret."""


def decode(annotation: type[T], value: Any) -> T:
    """A JSON value as a dataclass, or a list or map of them. Fields that the class lacks are left out."""
    return cast(T, read(shape_of(annotation, "decode"), value, ""))


def encode(value: Any) -> Any:
    """A copy in plain dicts and lists. A field of a dataclass that is None is left out."""
    return json.loads(dumps(value))


def read(shape: Shape, value: Any, path: str) -> Any:
    kind = shape.kind
    if type(value) in PLAIN.get(kind, ()) or kind == "any" or (value is None and shape.is_optional):
        return value
    if kind == "record" and isinstance(value, dict):
        return read_record(shape.of, value, path)
    if kind == "map" and isinstance(value, dict):
        return {key: read(shape.of, item, f"{path}[{key!r}]") for key, item in value.items()}
    if kind == "list" and isinstance(value, list):
        return [read(shape.of, item, f"{path}[{index}]") for index, item in enumerate(value)]
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    if kind == "choice" and type(value) is type(next(iter(shape.of))) and value in shape.of:
        return shape.of[value]
    if kind in ("time", "base64") and isinstance(value, str):
        try:
            return binascii.a2b_base64(value) if kind == "base64" else read_time(value)
        except ValueError:
            pass
    raise Mismatch(f"{path or 'the value'} must be {expected(shape)}")


def read_record(record: type, value: dict[str, Any], path: str) -> Any:
    arguments = {}
    for member in members(record):
        given, inner = value.get(member.key), f"{path}.{member.key}" if path else member.key
        if not member.field.init or (given is None and member.has_default):
            continue
        if member.key not in value and member.is_required:
            raise Mismatch(f"{inner} is missing")
        arguments[member.field.name] = read(member.shape, given, inner)
    return record(**arguments)


def read_time(text: str) -> datetime:
    # Python 3.10 does not know the Z.
    time = datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
    if time.tzinfo is None:
        raise ValueError("it has no offset")
    return time


def expected(shape: Shape) -> str:
    if shape.kind == "choice":
        return "one of " + ", ".join(map(json.dumps, shape.of))
    words = {"record": "an object", "time": "a time in RFC 3339", "base64": "in base64"}
    return words.get(shape.kind) or ("an " if shape.kind.startswith("integer") else "a ") + shape.kind


def simplified(value: Any) -> Any:
    if isinstance(value, Parent):
        return value.raw
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        record: type = type(value)
        fields = ((member.key, getattr(value, member.field.name)) for member in members(record))
        return {key: item for key, item in fields if item is not None}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, bytes):
        return binascii.b2a_base64(value, newline=False).decode()
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise ValueError("a datetime needs a time zone")
        return value.astimezone(timezone.utc).isoformat().replace("+00:00", "Z")
    raise TypeError(f"a value of type {type(value).__name__} has no form in JSON")


dumps = json.JSONEncoder(default=simplified, allow_nan=False, separators=(",", ":")).encode
