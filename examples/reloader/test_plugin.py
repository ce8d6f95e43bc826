import pytest
from trimtab import Object
from trimtab.testing import Scene

from plugin import ANNOTATION, reconcile

SOURCE = {"name": "app"}
ONE_KEY = {"containers": [{"env": [{"valueFrom": {"secretKeyRef": SOURCE | {"key": "a"}}}]}]}


def stored(kind: str, name: str, **data: str) -> Object:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "data": data}


def hash_of(pod: Object, *sources: Object, key: str | None = "a2V5") -> str | None:
    deployment = {"metadata": {"name": "shop"}, "spec": {"template": {"spec": pod}}}
    keys = [stored("Secret", "shop-reloader", key=key)] if key else []
    scene = Scene(deployment, references=sources, dependents=keys)
    assert scene.reconcile(reconcile).object("Secret", "shop-reloader")["data"]["key"]
    fields = scene.effects.parent
    return fields["spec"]["template"]["metadata"]["annotations"][ANNOTATION] if fields else None


@pytest.mark.parametrize(
    ("kind", "pod"),
    [
        ("Secret", ONE_KEY),
        ("Secret", {"initContainers": [{"envFrom": [{"secretRef": SOURCE}]}]}),
        ("Secret", {"volumes": [{"secret": {"secretName": "app"}}]}),
        ("ConfigMap", {"containers": [{"envFrom": [{"configMapRef": SOURCE}]}]}),
        ("ConfigMap", {"volumes": [{"configMap": SOURCE | {"items": [{"key": "a"}]}}]}),
        ("ConfigMap", {"volumes": [{"projected": {"sources": [{"configMap": SOURCE}]}}]}),
    ],
)
def test_a_changed_value_changes_the_hash(kind: str, pod: Object) -> None:
    first, again, second = (hash_of(pod, stored(kind, "app", a=value)) for value in ["1", "1", "2"])
    assert first == again != second


def test_an_unused_key_does_not_count() -> None:
    assert hash_of(ONE_KEY, stored("Secret", "app", a="1", b="1")) == hash_of(ONE_KEY, stored("Secret", "app", a="1"))


def test_the_hash_needs_the_stored_key() -> None:
    source = stored("Secret", "app", a="1")
    assert hash_of(ONE_KEY, source, key=None) is None
    assert hash_of(ONE_KEY, source) != hash_of(ONE_KEY, source, key="b3RoZXI=")


def test_only_an_optional_source_may_be_missing() -> None:
    assert hash_of(ONE_KEY) is None
    assert hash_of({"volumes": [{"configMap": SOURCE | {"optional": True}}]})
