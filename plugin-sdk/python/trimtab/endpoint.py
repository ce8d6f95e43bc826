"""Requests to the Reconciler's endpoints.

A query only reads, and is sent in previews too. An action has effects: a preview lists it and ends the call. A call may
be repeated at any point, so query first, and act only on a difference.
"""

import io
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from .codec import dumps
from .output import Failure

T = TypeVar("T")
Headers = list[tuple[str, str]]


@dataclass(frozen=True)
class Response:
    """An answer, whatever its status."""

    status: int
    body: bytes = b""
    headers: Headers = field(default_factory=list)
    """With names in lower case."""

    def header(self, name: str) -> str | None:
        """The first of this name."""
        return next((value for key, value in self.headers if key == name.lower()), None)

    def success(self) -> "Response":
        """Fails unless the status is 2xx: for good with 400 or 422, and otherwise to be retried."""
        if 200 <= self.status < 300:
            return self
        is_refused = self.status in (400, 422)
        message = f"the service answered {self.status}: {self.body.decode(errors='replace')}"
        raise Failure("Refused" if is_refused else "RequestFailed", message, terminal=is_refused)

    def json(self) -> Any:
        """The body of a success."""
        return json.loads(self.success().body)


@dataclass(frozen=True)
class Exit:
    """How a command has ended."""

    code: int
    stdout: bytes = b""
    stderr: bytes = b""


class Prepared(Generic[T]):
    """A request that has yet to be sent. Any status or exit code is an answer."""

    def __init__(self, send: Callable[[bool], T]) -> None:
        self._send = send

    def query(self) -> T:
        """For `GET`, `HEAD`, the endpoint's `queryMethods` and commands that are `readOnly`."""
        return self._send(False)

    def act(self) -> T:
        """Sends it as an action."""
        return self._send(True)


class Endpoint:
    def __init__(self, host: Any, name: str, target: str = "") -> None:
        self._host, self._address = host, (name, target)

    def at(self, target: str) -> "Endpoint":
        """In the pod or Service of this name, or `namespace/name`. It must descend from the parent."""
        return Endpoint(self._host, self._address[0], target)

    def http(
        self,
        method: str,
        path: str,
        *,
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        body: bytes | str | None = None,
    ) -> Prepared[Response]:
        """Text from a parent goes into a path through `urllib.parse.quote(text, safe="")`."""
        content = http_content(headers, json, body)
        return Prepared(lambda is_action: self._host.http(self._address, is_action, method, path, *content))

    def command(self, name: str, *, stdin: bytes | str = b"") -> Prepared[Exit]:
        """One of the endpoint's `commands`."""
        return Prepared(lambda is_action: self._host.run(self._address, is_action, name, as_bytes(stdin)))

    def connection(self) -> "Connection":
        """A call has one connection to each pod or Service of an endpoint."""
        return Connection(self._host, self._address)


class Connection(io.BufferedReader):
    """A TCP or TLS connection, which is read like a binary file. It opens with its first use and ends with the call."""

    def __init__(self, host: Any, address: tuple[str, str]) -> None:
        super().__init__(Incoming(lambda: host.read(address)))
        self._host, self._address = host, address

    def query(self, data: bytes | str) -> None:
        """Writes bytes that change nothing. The host cannot check that."""
        self._host.write(self._address, False, as_bytes(data))

    def act(self, data: bytes | str) -> None:
        """Writes bytes that have effects."""
        self._host.write(self._address, True, as_bytes(data))


class Incoming(io.RawIOBase):
    def __init__(self, receive: Callable[[], bytes]) -> None:
        self._receive, self._unread = receive, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(self._receive())
        count = min(len(buffer), len(unread))
        buffer[:count], self._unread = unread[:count], unread[count:]
        return count


def as_bytes(data: bytes | str) -> bytes:
    # `bytes(5)` would be five zeros.
    return data.encode() if isinstance(data, str) else bytes(memoryview(data))


def http_content(headers: Mapping[str, str] | None, json: Any, body: bytes | str | None) -> tuple[Headers, bytes]:
    listed = list((headers or {}).items())
    if json is None:
        return listed, as_bytes(b"" if body is None else body)
    if body is not None:
        raise TypeError("a request takes either json or body")
    if not any(name.lower() == "content-type" for name, _ in listed):
        listed.append(("content-type", "application/json"))
    return listed, dumps(json).encode()
