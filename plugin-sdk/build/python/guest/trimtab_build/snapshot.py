"""Loads the plugin, reports on it to `build.py`, and leaves the memory as each call should find it."""

import gc
import hashlib
import importlib
import inspect
import json
import linecache
import os
import re
import sys
import traceback
from typing import Any

from . import Refusal, files, native, preload, selection
from .pbkdf2 import pbkdf2_hmac

# componentize-py mounts the folders of its path under their numbers, in the order that `build.py` gives them.
PROJECT, SDK, EXCHANGE = "/0", "/1", "/3"
EXPORTS = ("Reconciler", "Finalizer", "Validator", "Mutator", "Converter", "External")


def prepare() -> dict[str, Any]:
    """Returns the exports."""
    with open(f"{EXCHANGE}/trimtab-order.json") as file:
        order = json.load(file)
    report: dict[str, Any] = {"notes": [], "schema": None}
    misses = native.Misses()
    sys.meta_path.append(misses)
    vars(hashlib).setdefault("pbkdf2_hmac", pbkdf2_hmac)
    try:
        component = load(order, report)
        native.check(order["distributions"], misses.names)
        keep_files(order["distributions"])
    except BaseException as error:
        report["error"] = explained(error, native.culprit(order["distributions"], misses.names, error))
        raise
    finally:
        with open(f"{EXCHANGE}/trimtab-report.json", "w") as file:
            json.dump(report, file)
    sys.meta_path.remove(misses)
    del order
    linecache.clearcache()
    # A collection in a call would otherwise write to, and so copy, every page of the snapshot.
    gc.collect()
    gc.freeze()
    return {name: value for name, value in vars(component).items() if name in EXPORTS}


def load(order: dict[str, Any], report: dict[str, Any]) -> Any:
    try:
        component = importlib.import_module("trimtab.component")
    finally:
        # If the guess was wrong, that is what any error comes from.
        if plugin := sys.modules.get("plugin"):
            report["hooks"] = hooks_of(plugin, report["notes"])
    if report["hooks"] != order["hooks"]:
        raise Refusal("the component's world must change")
    preload.project(PROJECT)
    preload.time_zones()
    if order["schema"] and os.path.exists(f"{SDK}/trimtab/schema.py"):
        hook = component.plugin.reconcile if "reconcile" in report["hooks"] else component.plugin.external.create
        report["schema"] = importlib.import_module("trimtab.schema").parent_schema(hook)
    return component


def hooks_of(plugin: Any, notes: list[str]) -> list[str]:
    defined = vars(plugin)
    hooks = [name for name in ("reconcile", "finalize", "validate", "mutate") if callable(defined.get(name))]
    # An older copy of the SDK has neither of the others.
    if external := getattr(sys.modules["trimtab"], "External", None):
        if callable(convert := defined.get("convert")):
            # It is a common name for a function that is no hook.
            code = getattr(inspect.unwrap(convert), "__code__", None)
            if code and code.co_varnames[1 : code.co_argcount] == ("api_version",):
                hooks.append("convert")
            else:
                notes.append("convert in plugin.py is no hook, since its parameters are not (original, api_version)")
        if isinstance(defined.get("external"), external):
            hooks.append("external")
    if "reconcile" not in hooks and hooks[-1:] != ["external"]:
        raise Refusal("plugin.py must define reconcile, or set external to an instance of trimtab.External") from None
    return hooks


def keep_files(distributions: dict[str, Any]) -> None:
    sites = [folder for folder in sys.path if re.fullmatch(r"/\d+", folder) and int(folder[1:]) > int(EXCHANGE[1:])]
    files.keep([*selection.standard_library(), *selection.project(PROJECT), *selection.packages(distributions, sites)])


def explained(error: BaseException, reason: str | None) -> str:
    if isinstance(error, Refusal):
        return str(error)
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename:
        message = f"{type(error).__name__}: {error.msg}"
        places.append((error.filename, error.lineno or 1))
    elif isinstance(error, ModuleNotFoundError) and error.name:
        is_standard = error.name.partition(".")[0] in sys.stdlib_module_names
        message += "; Python in WebAssembly lacks it" if is_standard else "; is its package in requirements.txt?"
    own = [f" ({file.removeprefix(PROJECT + '/')}:{line})" for file, line in places if file.startswith(PROJECT + "/")]
    return (reason or message) + "".join(own[-1:])
