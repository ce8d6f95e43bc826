"""Calls the author's hooks, for the component and the test kit alike.

Each function takes a hook and returns one from JSON to JSON. That reads the annotations once, at build time.
"""

import dataclasses
import json
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any

from .arguments import annotation_of, reader, request_reader, untouched
from .codec import dumps
from .external import Absent, Observed
from .generated import check_keys
from .output import Done, Wait

Hook = Callable[..., Any]
Outcome = list[str] | Wait
NO_LISTS = (Mapping, str, bytes)


def reconciler(hook: Hook) -> Callable[[Any, str], Outcome]:
    read = reader(annotation_of(hook))

    def reconcile(cx: Any, parent: str) -> Outcome:
        output = hook(cx, read(json.loads(parent)))
        # A generator expression has no `return` to slip on.
        if isinstance(output, Generator) and getattr(output, "__name__", "") != "<genexpr>":
            output = gathered(output)
            if output is None:
                raise TypeError("reconcile has yielded nothing; end with `return []` to have no dependents, or Wait")
        return outcome(output, cx, parent)

    return reconcile


def finalizer(hook: Hook) -> Callable[[Any, str], Outcome | Done]:
    read = reader(annotation_of(hook))

    def finalize(cx: Any, parent: str) -> Outcome | Done:
        output = hook(cx, read(json.loads(parent)))
        if isinstance(output, Generator):
            output = gathered(output)
        if output is None and read is not untouched:
            raise TypeError("finalize must return Done(), a list of objects or Wait, not None")
        return Done() if output is None or isinstance(output, Done) else outcome(output, cx, parent)

    return finalize


def validator(hook: Hook) -> Callable[[Any, str], None]:
    read = request_reader(annotation_of(hook))

    def validate(cx: Any, request: str) -> None:
        verdict = hook(cx, read(json.loads(request)))
        if verdict is False or isinstance(verdict, Exception | Generator):
            raise TypeError(f"validate must raise to deny, and not return {type(verdict).__name__}")

    return validate


def mutator(hook: Hook) -> Callable[[Any, str], str]:
    read = request_reader(annotation_of(hook))

    def mutate(cx: Any, request: str) -> str:
        patch = hook(cx, read(json.loads(request)))
        return "{}" if patch is None else object_json(patch, "the patch from mutate")

    return mutate


def converter(hook: Hook) -> Callable[[str, str], str]:
    if reader(annotation_of(hook, 0)) is not untouched:
        raise TypeError("convert must take an Object, since a class would lose the fields that it does not list")
    return lambda original, version: object_json(hook(json.loads(original), version), "the result of convert")


def observer(hook: Hook) -> Callable[[Any, str], str | None]:
    read = reader(annotation_of(hook))

    def observe(session: Any, target: str) -> str | None:
        found = hook(session, read(json.loads(target)))
        if isinstance(found, Absent):
            return None
        # Taking a forgotten `return` for a missing resource would create it again, or abandon it.
        if not isinstance(found, Observed):
            raise TypeError(f"observe must return Observed(spec) or Absent(), not {type(found).__name__}")
        return f'{{"spec":{object_json(found.spec, "the observed spec")},"status":{status_json(found.status)}}}'

    return observe


def creator(hook: Hook) -> Callable[[Any, str], str]:
    read = reader(annotation_of(hook))
    return lambda session, target: status_json(hook(session, read(json.loads(target))))


def changer(hook: Hook) -> Callable[..., None]:
    """For `update` and `delete`."""
    readers = reader(annotation_of(hook)), reader(annotation_of(hook, 2))

    def change(session: Any, *texts: str) -> None:
        result = hook(session, *(read(json.loads(text)) for read, text in zip(readers, texts, strict=False)))
        if isinstance(result, Exception | Generator):
            raise TypeError(f"the hook must raise to fail, and not return {type(result).__name__}")

    return change


def gathered(output: Generator[Any, None, Any]) -> Any:
    """What a hook that yields comes to, or None for nothing. Its `return Wait(...)` must not pass for an output."""
    objects: list[Any] = []
    while not (objects and isinstance(objects[-1], Wait)):
        try:
            objects.append(next(output))
        except StopIteration as end:
            if end.value is None:
                return objects or None
            if isinstance(end.value, Wait) or (end.value in (Done(), []) and not objects):
                return end.value
            raise TypeError("a hook that yields can return only Wait, or Done or [] before it has yielded") from None
    return objects[-1]


def outcome(output: Any, cx: Any, parent: str) -> Outcome:
    if isinstance(output, Wait):
        return output
    # Taking a forgotten `return` for an empty output would delete every dependent.
    if not isinstance(output, Iterable) or isinstance(output, NO_LISTS):
        raise TypeError(f"the hook must return a list of objects or Wait, not {type(output).__name__}")
    objects = [object_json(dependent, "each object of the output") for dependent in whole(iter(output))]
    check_keys(cx._generated, objects, parent)
    return objects


def whole(items: Iterator[Any]) -> Iterator[Any]:
    """A `for` would take a StopIteration from the function of a `map` or a `filter` for the end."""
    try:
        while True:
            yield next(items)
    except StopIteration as end:
        raiser = end.__traceback__ and end.__traceback__.tb_next
        is_built_in = type(items).__module__ in ("builtins", "itertools")
        if raiser and is_built_in and raiser.tb_frame.f_code.co_name not in ("__next__", "next"):
            raise RuntimeError("a StopIteration has cut the output short").with_traceback(raiser) from None


def object_json(value: Any, what: str) -> str:
    if not isinstance(value, dict) and (isinstance(value, Wait | Done | Absent) or not dataclasses.is_dataclass(value)):
        raise TypeError(f"{what} must be a dict or a dataclass, not {type(value).__name__}")
    return dumps(value)


def status_json(status: Any) -> str:
    return "null" if status is None else object_json(status, "the status")
