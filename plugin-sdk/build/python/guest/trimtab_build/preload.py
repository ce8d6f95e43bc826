"""Loads now what the project's functions import.

A call could do that from the kept files, but each would pay for it again, and a missing module would show only then.
"""

import ast
import dis
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from types import FunctionType
from typing import Any

from . import Refusal

Import = ast.Import | ast.ImportFrom


def project(folder: str) -> None:
    done: set[str] = set()
    while modules := [
        (name, one) for name, one in list(sys.modules.items()) if name not in done and is_in(one, folder)
    ]:
        for name, module in modules:
            done.add(name)
            path = str(module.__file__)
            with open(path, "rb") as file:
                tree = ast.parse(file.read())
            for statement, is_needed in deferred_imports(tree):
                code = compile(ast.Module([statement], []), path, "exec")
                with nullcontext() if is_needed else suppress(Exception):
                    exec(code, {"__name__": name, "__package__": module.__package__})
            prepare_uses(tree, path.removeprefix(folder + "/"))


def is_in(module: Any, folder: str) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and file.startswith(folder + "/") and file.endswith(".py")


def deferred_imports(node: ast.AST, in_function: bool = False, is_needed: bool = True) -> Iterator[tuple[Import, bool]]:
    """Each import in a function, and whether the function has no way to do without it."""
    match node:
        case ast.Import() | ast.ImportFrom() if in_function:
            yield node, is_needed
        case ast.FunctionDef(name=name) if name.startswith("test_"):
            return
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            in_function = True
        case ast.If(test=test) if any(word in ast.unparse(test) for word in ("TYPE_CHECKING", "__name__", "sys.")):
            is_needed = False
        case ast.With(items=items) if any("suppress(" in ast.unparse(item) for item in items):
            is_needed = False
        case ast.Try(handlers=handlers) if any(map(catches_imports, handlers)):
            is_needed = False
    for child in ast.iter_child_nodes(node):
        yield from deferred_imports(child, in_function, is_needed)


def catches_imports(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "Exception"
    return any(name in caught for name in ("ImportError", "ModuleNotFoundError", "Exception"))


def prepare_uses(tree: ast.AST, file: str) -> None:
    """Loads what the library imports on first use, for the names that this file mentions."""
    names: dict[str, int] = {}
    imported: set[str] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=name) | ast.alias(name=name):
                names.setdefault(name, node.lineno)
            case ast.Import(names=aliases):
                imported.update(alias.name for alias in aliases)
            case ast.ImportFrom(module=str(name), level=0):
                imported.add(name)
                names.setdefault(name, node.lineno)
    if "strptime" in names:
        importlib.import_module("_strptime")
    if "zoneinfo" in imported and importlib.util.find_spec("tzdata") is None:
        raise Refusal(f"zoneinfo needs its data; add tzdata to requirements.txt ({file}:{names['zoneinfo']})")
    if "hashlib" in imported and "scrypt" in names:
        raise Refusal(f"hashlib.scrypt needs OpenSSL, which a plugin lacks; use pbkdf2_hmac ({file}:{names['scrypt']})")
    for module in sorted(imported & sys.modules.keys()):
        for name, function in list(vars(sys.modules[module]).items()):
            if name in names and isinstance(function, FunctionType) and module.split(".")[0] in sys.stdlib_module_names:
                load_imports_of(function)


def load_imports_of(function: FunctionType) -> None:
    for instruction in dis.get_instructions(function):
        if instruction.opname == "IMPORT_NAME" and instruction.argval:
            with suppress(ImportError):
                importlib.import_module(instruction.argval)


def time_zones() -> None:
    """Reading the data as plain files spares each call `importlib.resources`."""
    data = importlib.util.find_spec("tzdata")
    if "zoneinfo" in sys.modules and data and data.origin:
        sys.modules["zoneinfo"].reset_tzpath([os.path.dirname(data.origin) + "/zoneinfo"])
        importlib.import_module("zoneinfo._common")
