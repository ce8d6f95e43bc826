"""A module has no file system, so the files that a call may need stay in its memory.

They answer under the paths that they had in the build. That one mechanism serves imports, codecs, time zones,
`importlib.resources`, `importlib.metadata` and packages that open a file beside their `__file__`.
"""

import builtins
import contextlib
import io
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

contents: dict[str, bytes] = {}
sizes: dict[str, int] = {}
folders: dict[str, dict[str, None]] = {}


def keep(paths: Iterable[str]) -> None:
    # From here on a folder lists only what is kept, so the search must end first.
    for path in list(paths):
        with open(path, "rb") as file:
            data = file.read()
        contents[path], sizes[path] = zlib.compress(data), len(data)
        while path != "/":
            path, name = os.path.split(path)
            folders.setdefault(path, {})[name] = None


def kept(path: Any) -> str | None:
    if not isinstance(path, str | os.PathLike):
        return None
    normal = os.path.normpath(path)
    return normal if normal in contents or normal in folders else None


def open_kept(
    path: str,
    mode: str = "r",
    buffering: int = -1,
    encoding: Any = None,
    errors: Any = None,
    newline: Any = None,
    **_: Any,
) -> Any:
    if path in folders:
        raise IsADirectoryError(f"{path} is a folder")
    if set(mode) - set("rbt"):
        raise PermissionError(f"a plugin cannot write to {path}")
    file = io.BytesIO(zlib.decompress(contents[path]))
    file.name = path
    return file if "b" in mode else io.TextIOWrapper(file, encoding or "utf-8", errors, newline)


def stat_kept(path: str, **_: Any) -> os.stat_result:
    mode = stat.S_IFDIR | 0o555 if path in folders else stat.S_IFREG | 0o444
    return os.stat_result((mode, hash(path), 0, 1, 0, 0, sizes.get(path, 0), 0, 0, 0))


def list_kept(path: str) -> list[str]:
    if path not in folders:
        raise NotADirectoryError(f"{path} is a file")
    return list(folders[path])


class Entry(os.PathLike[str]):
    """As `os.DirEntry`."""

    def __init__(self, folder: str, name: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, **_: bool) -> bool:
        return self.path in folders

    def is_file(self, **_: bool) -> bool:
        return self.path in contents

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, **_: bool) -> os.stat_result:
        return stat_kept(self.path)


class Scan(contextlib.AbstractContextManager["Scan"], Iterator[Entry]):
    """As the result of `os.scandir`."""

    def __init__(self, path: str) -> None:
        self.entries = iter([Entry(path, name) for name in list_kept(path)])

    def __next__(self) -> Entry:
        return next(self.entries)

    def close(self, *_: object) -> None:
        self.entries = iter([])

    __exit__ = close


def divert(name: str, answer: Callable[..., Any], *modules: Any) -> None:
    real = getattr(modules[0], name)

    class Diverted:
        # A function would turn into a method in the classes that hold one of these.
        def __call__(self, *arguments: Any, **options: Any) -> Any:
            path = kept(arguments[0]) if arguments else None
            return real(*arguments, **options) if path is None else answer(path, *arguments[1:], **options)

    diverted = Diverted()
    vars(diverted).update(__name__=name, __qualname__=name, __doc__=real.__doc__)
    for module in modules:
        setattr(module, name, diverted)


def install() -> None:
    """It must come before other imports, which may hold on to these functions."""
    posix, raw_io = sys.modules["posix"], sys.modules["_io"]
    divert("open", open_kept, builtins, io, raw_io)
    divert("open_code", lambda path: open_kept(path, "rb"), io, raw_io)
    divert("stat", stat_kept, os, posix)
    divert("lstat", stat_kept, os, posix)
    divert("listdir", list_kept, os, posix)
    divert("scandir", Scan, os, posix)
