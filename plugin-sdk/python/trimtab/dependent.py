"""Objects of the output that carry instructions for the host."""

import binascii
from collections.abc import Callable, Sequence
from typing import Literal

from .codec import encode
from .context import Context
from .endpoint import as_bytes
from .output import PREFIX, Encodable, Failure, Kind, Object

# How trimtab, kubectl, Helm, Argo CD and Flux tell which objects are theirs, as prefixes of labels and annotations.
MARKS = (
    "trimtab.dev/",
    "state.trimtab.dev/",
    "output.trimtab.dev/",
    "kubectl.kubernetes.io/last-applied-configuration",
    "applyset.kubernetes.io/",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/instance",
    "meta.helm.sh/",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
)


def instruct(
    dependent: Encodable,
    *,
    ignore_field_drift: Sequence[str] = (),
    ignore_fields: Sequence[str] = (),
    additive_members: Sequence[str] = (),
    after: Sequence[str] = (),
    stage: int | None = None,
    run: str | None = None,
    hold: bool = False,
    deletion_policy: Literal["Delete", "WithParent", "Retain"] | None = None,
) -> Object:
    """A copy with more instructions. `after` names objects of the same output as `Kind/name` or `Kind.group/name`."""
    instructed = copied(dependent)
    annotations = annotations_of(instructed)
    extend(annotations, "ignore-field-drift", ignore_field_drift)
    extend(annotations, "ignore-fields", ignore_fields)
    extend(annotations, "additive-members", additive_members)
    extend(annotations, "after", after)
    single = {"stage": stage, "run": run, "hold": "true" if hold else None, "deletion-policy": deletion_policy or None}
    annotations.update({PREFIX + name: str(value) for name, value in single.items() if value is not None})
    return instructed


def held(kind: Kind, name: str) -> Object:
    """An object that the host neither creates, writes nor prunes, such as a Job that has run."""
    return instruct({"apiVersion": kind[0], "kind": kind[1], "metadata": {"name": name}}, hold=True)


def copy_of(live: Encodable, *, name: str | None = None, namespace: str | None = None) -> Object:
    """The content of a live object, by default under its name and in the parent's namespace.

    Its status, identity, owners and finalizers stay behind, and so do the labels and annotations by which a tool would
    take the copy for its own.
    """
    copy = copied(live)
    copy.pop("status", None)
    before = copy["metadata"]
    copy["metadata"] = {"name": before.get("name") if name is None else name}
    if namespace is not None:
        copy["metadata"]["namespace"] = namespace
    for part in ("labels", "annotations"):
        entries = before.get(part) or {}
        copy["metadata"][part] = {key: value for key, value in entries.items() if not key.startswith(MARKS)}
    return copy


def patch_of(live: Encodable, fields: Encodable, *, after: Sequence[str] = ()) -> Object:
    """Fields to keep on an object that the plugin has read and does not own, and on no later one of its name."""
    return instruct(addressed(copied(live), fields, "patch"), after=after)


def eviction_of(pod: Encodable) -> Object:
    """The eviction of a pod that the plugin has read, and of no later one of its name."""
    return addressed(copied(pod) | {"apiVersion": "v1", "kind": "Pod"}, {}, "evict")


def generate_once(cx: Context, secret: Object, key: str, make: Callable[[], bytes | str]) -> bytes:
    """Puts a value that is made once into `secret`, and returns it. Later calls get the stored one, edited or not."""
    if not isinstance(secret, dict) or secret.get("kind") != "Secret":
        raise invalid("only a Secret, as a dict, can hold a value that is generated once")
    # The caller may have given the same metadata to other objects.
    metadata = secret["metadata"] = copied(secret)["metadata"]
    live = cx.get(("v1", "Secret"), metadata["name"], namespace=metadata.get("namespace") or None)
    stored = ((live or {}).get("data") or {}).get(key)
    value = as_bytes(make()) if stored is None else binascii.a2b_base64(stored)
    secret["data"] = (secret.get("data") or {}) | {key: encode(value)}
    # A call that has not seen the Secret yet must not replace the value.
    extend(annotations_of(secret), "generated", [key])
    cx._generated.append((metadata.get("namespace"), metadata["name"], key))
    return value


def addressed(live: Object, fields: Encodable, instruction: str) -> Object:
    result = encode(fields)
    if not isinstance(result, dict) or not isinstance(result.get("metadata") or {}, dict):
        raise invalid("the fields of a patch, and their metadata, must be maps")
    identity = {name: live["metadata"].get(name) for name in ("name", "namespace", "uid")}
    result |= {"apiVersion": live.get("apiVersion"), "kind": live.get("kind")}
    result["metadata"] = (result.get("metadata") or {}) | identity
    annotations_of(result)[PREFIX + instruction] = "true"
    return result


def copied(source: Encodable) -> Object:
    copy = encode(source)
    if not isinstance(copy, dict) or not isinstance(copy.get("metadata"), dict):
        raise TypeError(f"an object with metadata is needed, and this {type(source).__name__} has none")
    return copy


def annotations_of(dependent: Object) -> Object:
    annotations = dependent["metadata"]["annotations"] = dependent["metadata"].get("annotations") or {}
    if not isinstance(annotations, dict):
        raise invalid("the annotations of an object must be a map")
    return annotations


def extend(annotations: Object, name: str, entries: Sequence[str]) -> None:
    if entries:
        known = annotations.get(PREFIX + name, "").splitlines()
        added = [entries] if isinstance(entries, str) else entries
        annotations[PREFIX + name] = "\n".join(dict.fromkeys([*known, *added]))


def invalid(message: str) -> Failure:
    return Failure("InvalidOutput", message, terminal=True)
