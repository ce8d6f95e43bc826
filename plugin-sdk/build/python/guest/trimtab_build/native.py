"""Refuses packages whose code was compiled for the machine that builds."""

from typing import Any

from . import Refusal
from .selection import used_distributions


class Misses:
    """The last finder of modules. It only notes what all others have not found."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        self.names.add(name)


def refusal(name: str, module: str) -> str:
    return (
        f"the package {name} has native code ({module}), which cannot run in WebAssembly; use a package in pure Python"
    )


def culprit(installed: dict[str, Any], missed: set[str], error: BaseException) -> str | None:
    """The reason for an error, if it comes from a native module that was not found."""
    cause: BaseException | None = error
    while cause is not None:
        for name, one in installed.items() if isinstance(cause, ImportError) else ():
            for module in one["native"]:
                # A folder of type stubs may have been found in the module's place.
                is_named = getattr(cause, "name", None) == module
                if is_named or (module in missed and module.rpartition(".")[2] in str(cause)):
                    return refusal(name, module)
        cause = cause.__cause__ or cause.__context__
    return None


def check(installed: dict[str, Any], missed: set[str]) -> None:
    """A package passes if it has done without its native code, or has the same modules in Python too."""
    for name in used_distributions(installed):
        native, modules = installed[name]["native"], installed[name]["modules"]
        if native and not any(module in missed or module.replace(".", "/") + ".py" in modules for module in native):
            raise Refusal(refusal(name, native[0]))
