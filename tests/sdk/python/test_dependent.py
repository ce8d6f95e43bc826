from typing import Any

import pytest
from trimtab import Context, Failure, Object, copy_of, eviction_of, generate_once, instruct, patch_of
from trimtab.testing import Scene

PREFIX = "output.trimtab.dev/"


def live(kind: str = "Secret") -> Object:
    labels = {"team": "x", "trimtab.dev/reconciler": "other"}
    metadata = {"name": "a", "namespace": "n", "uid": "1", "labels": labels}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "odd": [2**63 - 1], "status": {}}


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"after": ["A/a", "B/b"]}, {"after": "A/a\nB/b"}),
        ({"after": "B/b"}, {"after": "A/a\nB/b"}),
        ({"stage": 0, "run": "r", "hold": False}, {"after": "A/a", "stage": "0", "run": "r"}),
        ({"hold": True, "deletion_policy": "Retain"}, {"after": "A/a", "hold": "true", "deletion-policy": "Retain"}),
    ],
)
def test_instructions_add_up_on_a_copy(given: Object, wanted: Object) -> None:
    first = instruct(live(), after=["A/a"])
    assert instruct(first, **given)["metadata"]["annotations"] == {PREFIX + key: text for key, text in wanted.items()}
    assert first["metadata"]["annotations"] == {PREFIX + "after": "A/a"}


def test_a_copy_has_the_content_and_no_ties() -> None:
    metadata = {"name": "b", "labels": {"team": "x"}, "annotations": {}}
    assert copy_of(live(), name="b") == {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "odd": [2**63 - 1]}


@pytest.mark.parametrize("source", [None, {}, {"metadata": None}])
def test_nothing_has_no_copy(source: Any) -> None:
    with pytest.raises(TypeError, match="metadata"):
        copy_of(source)


def test_patches_and_evictions_name_one_object() -> None:
    output = [patch_of(live(), {"metadata": {"name": "b", "labels": {"a": "1"}}}), eviction_of(live("Pod"))]
    result = Scene({}).reconcile(lambda cx, parent: output)
    identity = {"name": "a", "namespace": "n", "uid": "1"}
    patched = identity | {"labels": {"a": "1"}, "annotations": {PREFIX + "patch": "true"}}
    assert result.patches == [{"apiVersion": "v1", "kind": "Secret", "metadata": patched}]
    assert result.evictions == ["a"]
    assert result.object("Pod", "a")["metadata"] == identity | {"annotations": {PREFIX + "evict": "true"}}


@pytest.mark.parametrize(
    ("data", "value", "text"), [({}, b"new", "bmV3"), ({"a.b": "b2xk"}, b"old", "b2xk"), ({"a.b": ""}, b"", "")]
)
def test_a_stored_value_is_not_made_again(data: Object, value: bytes, text: str) -> None:
    shared = {"name": "a"}
    secret: Object = {"apiVersion": "v1", "kind": "Secret", "metadata": shared}
    cx = Scene({}, dependents=[live() | {"data": data}]).context()
    assert generate_once(cx, secret, "a.b", lambda: "new") == value
    assert secret["data"] == {"a.b": text}
    assert secret["metadata"]["annotations"] == {PREFIX + "generated": "a.b"}
    assert shared == {"name": "a"}


@pytest.mark.parametrize(("kind", "words"), [("Secret", "cannot read"), ("ConfigMap", "only a Secret")])
def test_nothing_is_generated_in_doubt(kind: str, words: str) -> None:
    with pytest.raises(Failure, match=words):
        generate_once(Scene({}, unreadable=[("v1", "Secret")]).context(), live(kind), "key", lambda: "new")


@pytest.mark.parametrize(
    ("edit", "is_refused"),
    [
        ({}, True),
        ({"metadata": {"name": "a"}}, True),
        ({"metadata": {"name": "a", "namespace": "other"}}, False),
        ({"metadata": {"name": "b"}}, False),
        ({"metadata": {"name": "a", "annotations": {PREFIX + "hold": "true"}}}, False),
        ({"stringData": {"k": "new"}}, False),
    ],
)
def test_an_output_cannot_remove_a_generated_key(edit: Object, is_refused: bool) -> None:
    def reconcile(cx: Context, parent: Object) -> list[Object]:
        generate_once(cx, live(), "k", lambda: "new")
        return [live() | edit]

    scene = Scene({"metadata": {"name": "p", "namespace": "n"}})
    if is_refused:
        with pytest.raises(Failure, match='Secret/a without its generated key "k"') as raised:
            scene.reconcile(reconcile)
        assert (raised.value.reason, raised.value.terminal) == ("InvalidOutput", True)
    else:
        assert scene.reconcile(reconcile).objects == [live() | edit]
