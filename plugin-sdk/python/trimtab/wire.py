"""The generated bindings, in plain values and with `Failure` for their errors. It loads only inside a component."""

from collections.abc import Callable
from typing import Any

from componentize_py_types import Err
from wit_world.imports import types

from .endpoint import Exit, Headers, Response
from .output import Failure, Kind

# A module has only the imports that its hooks can use.
try:
    from wit_world.imports import requests
except ImportError:
    requests = None
try:
    from wit_world.imports import outbound
except ImportError:
    outbound = None

Address = tuple[str, str]


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Err as error:
        cause = error.value
        raise Failure(cause.reason, cause.message, terminal=getattr(cause, "terminal", False)) from None


def texts(*values: object) -> None:
    """The bindings end the whole call on a value of another type, and cannot say where it came from."""
    for value in values:
        if not isinstance(value, str):
            raise TypeError(f"a str is needed, not {type(value).__name__}")
        if not value.isascii():
            value.encode()


def pairs(listed: Headers) -> Headers:
    for pair in listed:
        texts(*pair)
    return listed


class Handle:
    """A `context` or a `session` of the contract."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """For the methods that take nothing but texts."""

        def method(*arguments: str) -> Any:
            texts(*arguments)
            return attempt(getattr(self.handle, name), *arguments)

        return method

    def dependents(self, kind: Kind) -> Any:
        texts(*kind)
        return attempt(self.handle.dependents, types.Kind(*kind))

    def references(self, kind: Kind) -> Any:
        texts(*kind)
        return attempt(self.handle.references, types.Kind(*kind))

    def get(self, kind: Kind, namespace: str | None, name: str) -> Any:
        texts(*kind, "" if namespace is None else namespace, name)
        return attempt(self.handle.get, types.Kind(*kind), namespace, name)

    def find(self, kind: Kind, namespace: str | None, selector: str) -> Any:
        texts(*kind, "" if namespace is None else namespace, selector)
        return attempt(self.handle.find, types.Kind(*kind), namespace, selector)

    def log(self, level: str, message: str) -> None:
        self.handle.log(types.Level[level.upper()], printable(message))

    def event(self, warning: bool, reason: str, message: str) -> None:
        self.handle.event(warning, printable(reason), printable(message))

    def set_gauge(self, name: str, labels: Headers, value: float) -> None:
        texts(name)
        self.handle.set_gauge(name, pairs(labels), value)

    def requeue_after(self, milliseconds: int) -> None:
        self.handle.requeue_after(milliseconds)

    def watchdog(self, milliseconds: int, doing: str) -> None:
        self.handle.watchdog(milliseconds, printable(doing))

    def random(self, count: int) -> Any:
        if not isinstance(count, int) or not 0 <= count < 2**32:
            raise ValueError(f"{count!r} is no number of bytes")
        return self.handle.random(count)

    def send(self, endpoint: str, method: str, path: str, headers: Headers, body: bytes) -> Response:
        texts(endpoint, method, path)
        answer = attempt(self.handle.send, outbound.Request(endpoint, method, path, pairs(headers), body))
        return Response(answer.status, answer.body, answer.headers)

    def http(self, to: Address, is_action: bool, method: str, path: str, headers: Headers, body: bytes) -> Response:
        texts(method, path)
        request = requests.HttpRequest(method, path, pairs(headers), body)
        answer = self.request(to, is_action, requests.Message_Http(request))
        return Response(answer.status, answer.body, answer.headers)

    def run(self, to: Address, is_action: bool, name: str, stdin: bytes) -> Exit:
        texts(name)
        answer = self.request(to, is_action, requests.Message_Run(requests.Command(name, stdin)))
        return Exit(answer.code, answer.stdout, answer.stderr)

    def write(self, to: Address, is_action: bool, data: bytes) -> None:
        self.request(to, is_action, requests.Message_Write(data))

    def read(self, to: Address) -> Any:
        return self.request(to, False, requests.Message_Read())

    def request(self, to: Address, is_action: bool, message: Any) -> Any:
        texts(*to)
        return attempt(requests.act if is_action else requests.query, self.handle, requests.Address(*to), message).value


def printable(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()
