"""A scene in the place of the host, for one call. It has the methods of `wire.Handle`."""

import json
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from ..codec import dumps, encode
from ..endpoint import Exit, Headers, Response, as_bytes
from ..output import Encodable, Failure, Kind, Object
from . import labels

if TYPE_CHECKING:
    from .scene import Scene

T = TypeVar("T")
Address = tuple[str, str]


class Fake:
    def __init__(self, scene: "Scene", cause: str) -> None:
        self.scene, self.effects, self.why = scene, scene.effects, cause
        self.unread: dict[Address, bytes] = {}
        self.drawn = 0

    def cause(self) -> str:
        return self.why

    def config(self) -> str:
        return dumps(self.scene.config)

    def asset(self, name: str) -> bytes | None:
        return as_bytes(self.scene.assets[name]) if name in self.scene.assets else None

    def managed(self) -> str:
        return dumps(self.scene.managed)

    def keeps_dependents(self) -> bool:
        return self.scene.keeps_dependents

    def server_version(self) -> str:
        return self.scene.server_version

    def api_versions(self) -> list[str]:
        return sorted({version for version, _ in self.scene.serves})

    def kinds(self, api_version: str) -> list[str]:
        return sorted(kind for version, kind in self.scene.serves if version == api_version)

    def write_errors(self) -> str:
        return dumps(list(self.scene.write_errors))

    def now(self) -> int:
        return round(self.scene.now.timestamp() * 1000)

    def random(self, count: int) -> bytes:
        self.drawn += count
        return bytes(index % 256 for index in range(self.drawn - count, self.drawn))

    def dependents(self, kind: Kind) -> list[str]:
        return self.listed(kind, self.scene.dependents, lambda _: True)

    def references(self, kind: Kind) -> list[str]:
        return self.listed(kind, self.scene.references, lambda _: True)

    def get(self, kind: Kind, namespace: str | None, name: str) -> str | None:
        return next(iter(self.within(kind, namespace, lambda metadata: metadata.get("name") == name)), None)

    def find(self, kind: Kind, namespace: str | None, selector: str) -> list[str]:
        requirements = labels.parse(selector)
        return self.within(kind, namespace, lambda metadata: labels.match(requirements, metadata.get("labels") or {}))

    def within(self, kind: Kind, namespace: str | None, is_wanted: Callable[[Object], bool]) -> list[str]:
        wanted = namespace or encode(self.scene.parent).get("metadata", {}).get("namespace") or "*"

        def is_there(metadata: Object) -> bool:
            return wanted in ("*", metadata.get("namespace") or wanted) and is_wanted(metadata)

        return self.listed(kind, [*self.scene.references, *self.scene.dependents], is_there)

    def listed(self, kind: Kind, objects: Iterable[Encodable], is_wanted: Callable[[Object], bool]) -> list[str]:
        if kind in self.scene.unreadable:
            raise Failure("Unavailable", f"cannot read {kind[1]}")
        alike = [one for one in map(encode, objects) if (one["apiVersion"], one["kind"]) == tuple(kind)]
        alike.sort(key=lambda one: [one["metadata"].get(key) or "" for key in ("namespace", "name")])
        return [dumps(one) for one in alike if is_wanted(one["metadata"])]

    def set_parent(self, fields: str) -> None:
        self.effects.parent = json.loads(fields)

    def set_status_on_success(self, status: str) -> None:
        self.effects.status_on_success = json.loads(status)

    def remove_annotation_on_success(self, key: str) -> None:
        self.effects.removed_annotations.append(key)

    def set_gauge(self, name: str, pairs: Headers, value: float) -> None:
        listed = ",".join(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in sorted(pairs))
        self.effects.gauges[f"{name}{{{listed}}}" if listed else name] = value

    def event(self, warning: bool, reason: str, message: str) -> None:
        self.effects.events.append(f"{'Warning' if warning else 'Normal'} {reason}: {message}")

    def requeue_after(self, milliseconds: int) -> None:
        delay, known = timedelta(milliseconds=milliseconds), self.effects.requeue_after
        self.effects.requeue_after = delay if known is None else min(delay, known)

    def log(self, level: str, message: str) -> None:
        self.effects.logs.append(message)

    def watchdog(self, milliseconds: int, doing: str) -> None:
        """A scene has no limits."""

    def send(self, endpoint: str, method: str, path: str, headers: Headers, body: bytes) -> Response:
        return self.http((endpoint, ""), method not in ("GET", "HEAD"), method, path, headers, body)

    def http(self, to: Address, is_action: bool, method: str, path: str, headers: Headers, body: bytes) -> Response:
        self.note(to, is_action, f"{method} {path}", body)
        return reached(to, reached(to, self.scene.service)(method, path, body))

    def run(self, to: Address, is_action: bool, name: str, stdin: bytes) -> Exit:
        self.note(to, is_action, f"run {name}", stdin)
        return reached(to, reached(to, self.scene.commands)(to[1], name, stdin))

    def write(self, to: Address, is_action: bool, data: bytes) -> None:
        self.note(to, is_action, "write", data)
        self.unread[to] = self.unread.get(to, b"") + reached(to, reached(to, self.scene.listener)(to[1], data))

    def read(self, to: Address) -> bytes:
        return self.unread.pop(to, b"")

    def note(self, to: Address, is_action: bool, what: str, content: bytes) -> None:
        if is_action:
            self.effects.actions.append(f"{' '.join(to).rstrip()}: {what} {content.decode(errors='replace')}".rstrip())


def reached(to: Address, answer: T | None) -> T:
    if answer is None:
        raise Failure("Unreachable", f"nothing in the scene answers at {' '.join(to).rstrip()}")
    return answer
