"""Decodes a hook's arguments as their annotations ask."""

import dataclasses
import inspect
import sys
from collections.abc import Callable
from typing import Any, get_args, get_origin

from .codec import Mismatch, read
from .objects import Metadata, Parent, Request
from .output import Failure, Object
from .shapes import Shape, check, members, shape_of

Reader = Callable[[Any], Any]
METADATA = Shape("record", Metadata)


def parameters(hook: Any) -> list[inspect.Parameter]:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return list(inspect.signature(hook, annotation_format=Format.FORWARDREF).parameters.values())
    return list(inspect.signature(hook).parameters.values())


def annotation_of(hook: Any, position: int = 1) -> Any:
    given = parameters(hook)[position : position + 1]
    annotation = given[0].annotation if given else None
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(annotation, getattr(inspect.unwrap(hook), "__globals__", {}))
    except (NameError, AttributeError, SyntaxError) as error:
        # A name that only the type checker knows stands for a dict, unless it is plainly a typed parent.
        if "Parent[" in annotation:
            raise TypeError(f"the annotation {annotation} cannot be read: {error}") from None
        return None


def shapes_of(annotation: Any) -> tuple[Shape, Shape] | None:
    if annotation is not Parent and get_origin(annotation) is not Parent:
        return None
    spec, status = get_args(annotation) or (Object, Object)
    shapes = shape_of(spec, "the spec of Parent"), shape_of(status, "the status of Parent")
    for shape in (*shapes, METADATA):
        check(shape)
    return shapes


def parent_shapes(hook: Any) -> tuple[Shape, Shape] | None:
    """Those of the spec and the status, if the hook takes a `Parent`."""
    return shapes_of(annotation_of(hook))


def untouched(value: Any) -> Any:
    return value


def reader(annotation: Any) -> Reader:
    """For a `Parent` or a dataclass. Any other annotation stands for a dict."""
    shapes = shapes_of(annotation)
    if shapes:
        return refusing(lambda raw: read_parent(raw, *shapes))
    if dataclasses.is_dataclass(annotation):
        shape = shape_of(annotation, "the parent")
        check(shape)
        return refusing(lambda raw: read(shape, raw, ""))
    return untouched


def request_reader(annotation: Any) -> Reader:
    if annotation is not Request and get_origin(annotation) is not Request:
        if reader(annotation) is not untouched:
            raise TypeError("an admission hook takes a Request[Parent[Spec]] or an Object")
        return untouched
    read_object = reader(next(iter(get_args(annotation)), None))

    def read_request(raw: Object) -> Request[Any]:
        new, old = raw.get("object"), raw.get("oldObject")
        user = (raw.get("userInfo") or {}).get("username", "")
        return Request(read_object(new or old), read_object(old) if old else None, raw.get("operation", ""), user, raw)

    return read_request


def refusing(read_value: Reader) -> Reader:
    def checked(raw: Any) -> Any:
        try:
            return read_value(raw)
        except Mismatch as error:
            raise Failure("InvalidParent", f"cannot read the parent: {error}", terminal=True) from None

    return checked


def read_parent(raw: Object, spec: Shape, status: Shape) -> Parent[Any, Any]:
    return Parent(
        read(METADATA, raw.get("metadata") or {}, "metadata"),
        read(spec, raw.get("spec") or {}, "spec"),
        read(status, raw["status"], "status") if is_set(status, raw.get("status")) else None,
        raw,
    )


def is_set(shape: Shape, status: Any) -> bool:
    """The host's own fields come before the plugin has set any, and do not make a status with required ones."""
    if not isinstance(status, dict) or shape.kind != "record":
        return status is not None
    required = {member.key for member in members(shape.of) if member.is_required}
    return required <= status.keys() or bool(required & status.keys() - {"conditions", "observedGeneration"})
