"""The exports of the component. `trimtab plugin build` runs this once, and each call starts from the result."""

import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import types

from . import chance, hooks, rehearsal
from .codec import dumps
from .context import Context
from .external import Session
from .output import Done, Failure, Wait
from .wire import Handle, printable

chance.watch()
plugin: Any = importlib.import_module("plugin")
PROJECT = os.path.dirname(plugin.__file__) + "/"


def place(error: BaseException, hook: Any) -> str:
    """The innermost frame in the project. A bad result has none, and is blamed on the hook."""
    code = getattr(inspect.unwrap(hook), "__code__", None)
    places = [(code.co_filename, code.co_firstlineno)] if code else []
    places += [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [f" ({file.removeprefix(PROJECT)}:{line})" for file, line in places if file.startswith(PROJECT)]
    return own[-1] if own else ""


def exported(adapt: Callable[[Any], Callable[..., Any]], hook: Any) -> Callable[..., Any]:
    try:
        if inspect.iscoroutinefunction(hook) or inspect.isasyncgenfunction(hook):
            raise TypeError("a hook cannot be async")
        adapted = adapt(hook)
    except TypeError as error:
        raise TypeError(f"{error}{place(error, hook)}") from None

    def call(*arguments: Any) -> Any:
        chance.reseed()
        try:
            return adapted(*arguments)
        except Failure as failure:
            raise Err(types.Failure(printable(failure.reason), printable(failure), bool(failure.terminal))) from None
        except BaseException as error:
            message = f"{type(error).__name__}: {printable(error)}{place(error, hook)}"
            raise Err(types.Failure("PluginError", message, False)) from None
        finally:
            sys.stdout.flush()

    return call


def outcome(output: hooks.Outcome) -> Any:
    return types.Outcome_Wait(printable(output.why)) if isinstance(output, Wait) else types.Outcome_Objects(output)


if hasattr(exports, "Reconciler"):
    reconcile = exported(hooks.reconciler, plugin.reconcile)

    class Reconciler:
        def reconcile(self, cx: Any) -> Any:
            return outcome(reconcile(Context(Handle(cx)), cx.object()))


if hasattr(exports, "Finalizer"):
    from wit_world.exports.finalizer import Progress_Done, Progress_Pending

    finalize = exported(hooks.finalizer, plugin.finalize)

    class Finalizer:
        def finalize(self, cx: Any) -> Any:
            output = finalize(Context(Handle(cx)), cx.object())
            return Progress_Done() if isinstance(output, Done) else Progress_Pending(outcome(output))


if hasattr(exports, "Validator"):
    validate = exported(hooks.validator, plugin.validate)

    class Validator:
        def validate(self, cx: Any, request: str) -> None:
            validate(Context(Handle(cx)), request)


if hasattr(exports, "Mutator"):
    mutate = exported(hooks.mutator, plugin.mutate)

    class Mutator:
        def mutate(self, cx: Any, request: str) -> Any:
            return mutate(Context(Handle(cx)), request)


if hasattr(exports, "Converter"):
    convert = exported(hooks.converter, plugin.convert)

    class Converter:
        def convert(self, original: str, api_version: str) -> Any:
            return convert(original, api_version)


if hasattr(exports, "External"):
    description = dumps(plugin.external.describe())
    observe = exported(hooks.observer, plugin.external.observe)
    create = exported(hooks.creator, plugin.external.create)
    update = exported(hooks.changer, plugin.external.update)
    delete = exported(hooks.changer, plugin.external.delete)

    class External:
        def describe(self) -> str:
            return description

        def observe(self, session: Any, target: str) -> Any:
            return observe(Session(Handle(session)), target)

        def create(self, session: Any, target: str) -> Any:
            return create(Session(Handle(session)), target)

        def update(self, session: Any, target: str, observed: str) -> None:
            update(Session(Handle(session)), target, observed)

        def delete(self, session: Any, target: str) -> None:
            delete(Session(Handle(session)), target)


rehearsal.read_dataclasses(PROJECT)
rehearsal.rehearse(exported(hooks.reconciler, rehearsal.stand_in))
