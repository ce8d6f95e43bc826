"""The exports of the component. `trimtab plugin build` starts here."""

import json
import os
import random
import sys
import traceback
from collections.abc import Callable, Generator
from typing import Any, TypeVar

import plugin
from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import types

from trimtab import Context, Failure, Output, Wait

T = TypeVar("T")
HOOKS: dict[str, Any] = vars(plugin)
OWN_FOLDER = os.path.dirname(plugin.__file__) + "/"

for hook, interface in [("finalize", "Finalizer"), ("validate", "Validator"), ("mutate", "Mutator")]:
    if callable(HOOKS.get(hook)) and not hasattr(exports, interface):
        raise SyntaxError(f"{hook} counts as a hook only if a line of plugin.py starts with `def {hook}(`")
if "reconcile" not in HOOKS:
    raise SyntaxError("plugin.py must define reconcile")
if hasattr(exports, "Finalizer"):
    from wit_world.exports import finalizer


def call(host: Any, hook: str, argument: str, convert: Callable[[Any], T]) -> T:
    # Every call starts from one snapshot, which holds the generator's state.
    random.seed()
    try:
        return convert(HOOKS[hook](Context(host, types, Err), json.loads(argument)))
    except Failure as failure:
        raise Err(types.Failure(str(failure.reason), str(failure), bool(failure.terminal))) from None
    except BaseException as error:
        frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        places = [f"{os.path.basename(file)}:{line}" for file, line in frames if file.startswith(OWN_FOLDER)]
        message = f"{type(error).__name__}: {error}" + "".join(f" ({place})" for place in places[-1:])
        raise Err(types.Failure("PluginError", message, False)) from None
    finally:
        sys.stdout.flush()


def gathered(output: Any) -> Any:
    """What a hook that yields comes to. Its `return Wait(...)` must not pass for an empty output."""
    if not isinstance(output, Generator):
        return output
    objects: list[Any] = []
    while not (objects and isinstance(objects[-1], Wait)):
        try:
            objects.append(next(output))
        except StopIteration as end:
            if end.value is not None and not isinstance(end.value, Wait):
                raise TypeError("a hook that yields can return only Wait") from None
            return end.value or objects
    return objects[-1]


def outcome(output: Output | None) -> Any:
    output = gathered(output)
    if isinstance(output, Wait):
        return types.Outcome_Wait(str(output.why))
    # Taking a forgotten `return` for an empty output would delete every dependent.
    if output is None or isinstance(output, dict | str):
        raise TypeError(f"the hook must return a list of objects or Wait, not {type(output).__name__}")
    return types.Outcome_Objects([json.dumps(dependent, allow_nan=False) for dependent in output])


def progress(output: Output | None) -> Any:
    if isinstance(output, Generator):
        output = gathered(output) or None
    return finalizer.Progress_Done() if output is None else finalizer.Progress_Pending(outcome(output))


class Reconciler:
    def reconcile(self, cx: Any) -> Any:
        return call(cx, "reconcile", cx.object(), outcome)


class Finalizer:
    def finalize(self, cx: Any) -> Any:
        return call(cx, "finalize", cx.object(), progress)


class Validator:
    def validate(self, cx: Any, request: str) -> None:
        call(cx, "validate", request, lambda _: None)


class Mutator:
    def mutate(self, cx: Any, request: str) -> str:
        return call(cx, "mutate", request, lambda patch: json.dumps({} if patch is None else patch))
