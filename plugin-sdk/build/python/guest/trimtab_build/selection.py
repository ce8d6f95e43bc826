"""Which files go into the module: the standard library, the project's code, and the packages that it uses."""

import os
import sys
import typing
from collections.abc import Iterator
from typing import Any

STDLIB = os.path.dirname(typing.__file__)

# These need a screen, a terminal, processes or native code, or serve only developers.
UNUSABLE = {
    *("_pyrepl", "ctypes", "curses", "ensurepip", "idlelib", "pydoc_data", "site-packages", "test", "tkinter"),
    *("turtle.py", "turtledemo", "venv"),
}
NEVER_READ = (".pyc", ".pyi", ".so", ".pyd", ".dylib", ".dll", ".exe", ".a", ".o", ".c", ".h", ".pyx", ".pxd", ".wasm")


def under(path: str) -> Iterator[str]:
    name = os.path.basename(path)
    if name.startswith(".") or name == "__pycache__" or name.endswith(NEVER_READ):
        return
    if os.path.isfile(path):
        yield path
    elif os.path.isdir(path) and not os.path.islink(path):
        # The rest of a distribution's records may name folders of the machine that installed it.
        is_record = name.endswith(".dist-info")
        for child in ["METADATA", "entry_points.txt", "top_level.txt"] if is_record else sorted(os.listdir(path)):
            yield from under(f"{path}/{child}")


def standard_library() -> Iterator[str]:
    for name in sorted(os.listdir(STDLIB)):
        if name not in UNUSABLE and not name.startswith("config-"):
            yield from under(f"{STDLIB}/{name}")


def loaded_files() -> set[str]:
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return {file for file in files if isinstance(file, str)}


def project(folder: str) -> Iterator[str]:
    """Its modules, but no other file outside a package: that may be private, as a key or a kubeconfig is."""
    used = {
        file.removeprefix(folder + "/").partition("/")[0] for file in loaded_files() if file.startswith(folder + "/")
    }
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        if name not in used and (name in ("tests", "conftest.py") or name.startswith("test_")):
            continue
        if name.endswith(".py") or os.path.isfile(f"{path}/__init__.py"):
            yield from under(path)
        elif name in used:
            yield from (file for file in under(path) if file.endswith(".py"))


def used_distributions(installed: dict[str, Any]) -> list[str]:
    loaded = {file.split("/", 2)[-1] for file in loaded_files() if not file.startswith(STDLIB + "/")}
    return [name for name, one in installed.items() if not loaded.isdisjoint(one["modules"])]


def packages(installed: dict[str, Any], folders: list[str]) -> Iterator[str]:
    """Those in use with what they require, and the data of `zoneinfo`. Tools in the same environment stay out."""
    wanted = [*used_distributions(installed), "tzdata"]
    for name in wanted:
        wanted += [other for other in installed.get(name, {}).get("requires", ()) if other not in wanted]
    for root in sorted({root for name in wanted if name in installed for root in installed[name]["roots"]}):
        for folder in folders:
            yield from under(f"{folder}/{root}")
