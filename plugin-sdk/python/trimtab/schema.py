"""The schema of a typed parent, for its CRD."""

import ast
import dataclasses
import inspect
import itertools
import textwrap
from typing import Any

from .arguments import parent_shapes
from .codec import encode
from .output import Object
from .shapes import Member, Shape, camel_case, members

OPEN = {"x-kubernetes-preserve-unknown-fields": True}
SCALARS: dict[str, Object] = {
    "any": OPEN,
    "base64": {"type": "string", "format": "byte"},
    "time": {"type": "string", "format": "date-time"},
    "integer or string": {"x-kubernetes-int-or-string": True},
}


def parent_schema(hook: Any) -> Object | None:
    """`{"spec": …, "status": …}` for a hook whose parent has a dataclass as its spec."""
    shapes = parent_shapes(hook)
    if shapes is None or shapes[0].kind != "record":
        return None
    spec, status = map(schema_of, shapes)
    # The host writes conditions before the plugin has set anything.
    status.pop("required", None)
    return {"spec": spec, "status": status}


def schema_of(shape: Shape, within: tuple[type, ...] = ()) -> Object:
    schema: Object
    if shape.kind == "list":
        schema = {"type": "array", "items": schema_of(shape.of, within)}
    elif shape.kind == "map" and shape.of != Shape("any"):
        schema = {"type": "object", "additionalProperties": schema_of(shape.of, within)}
    elif shape.kind == "map" or (shape.kind == "record" and shape.of in within):
        # A CRD cannot refer to a part of itself, so a class is checked only at its top.
        schema = {"type": "object", **OPEN}
    elif shape.kind == "record":
        schema = record_schema(shape.of, (*within, shape.of))
    elif shape.kind == "choice":
        names = {str: "string", int: "integer", bool: "boolean"}
        schema = {"type": names[type(next(iter(shape.of)))], "enum": list(shape.of)}
    else:
        schema = dict(SCALARS.get(shape.kind, {"type": shape.kind}))
    for note in shape.notes:
        keywords = {name: value for name, value in vars(note).items() if name not in ("name", "schema")}
        schema |= {camel_case(name): value for name, value in keywords.items() if value is not None}
        schema |= note.schema or {}
    return schema


def record_schema(record: type, within: tuple[type, ...]) -> Object:
    described = docstrings(record)
    properties = {}
    for member in members(record):
        schema = schema_of(member.shape, within)
        if member.field.name in described:
            schema["description"] = described[member.field.name]
        if (default := default_of(member)) is not None:
            schema["default"] = default
        properties[member.key] = schema
    required = [member.key for member in members(record) if member.is_required]
    parts = {"description": described.get(""), "required": required, "properties": properties}
    return {"type": "object"} | {keyword: value for keyword, value in parts.items() if value}


def default_of(member: Member) -> Any:
    field = member.field
    if field.default_factory is dataclasses.MISSING:
        return encode(field.default) if member.has_default else None
    # An empty list or map means the same as none, and would only clutter each stored object.
    return encode(field.default_factory() or None)


def docstrings(record: type) -> dict[str, str]:
    """The strings that follow the fields, by name, and that of the class under the empty name."""
    found = {}
    for base in filter(dataclasses.is_dataclass, reversed(record.__mro__)):
        try:
            definition = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
        except (OSError, TypeError, SyntaxError):
            continue
        if not isinstance(definition, ast.ClassDef):
            continue
        found[""] = ast.get_docstring(definition) or ""
        for pair in itertools.pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = inspect.cleandoc(text)
    return found
