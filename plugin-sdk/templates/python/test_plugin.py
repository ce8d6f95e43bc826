from trimtab.testing import Scene

from plugin import reconcile


def test_greets() -> None:
    scene = Scene({"metadata": {"name": "sample"}, "spec": {"who": "you"}})
    result = scene.reconcile(reconcile)
    assert result.object("ConfigMap", "sample")["data"] == {"greeting": "Hello, you!"}
    assert scene.effects.status == {"greeting": "Hello, you!"}
