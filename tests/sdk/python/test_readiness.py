import pytest
from trimtab import Object, readiness

UNSEEN = "Pending has changes that its controller has not seen"
UNREADY = "Pending has replicas that are not ready"
ROLLED = {"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}
OLD_PODS = {"observedGeneration": 2, "desiredNumberScheduled": 1, "numberReady": 1, "numberAvailable": 1}


def condition(kind: str, status: str, reason: str = "") -> Object:
    return {"conditions": [{"type": kind, "status": status, "reason": reason}]}


def dated(**generations: int) -> Object:
    return {
        "conditions": [{"type": kind, "status": "True", "observedGeneration": n} for kind, n in generations.items()]
    }


@pytest.mark.parametrize(
    ("kind", "status", "wanted"),
    [
        ("v1 ConfigMap", None, "Ready"),
        ("apps/v1 Deployment", {}, UNREADY),
        ("apps/v1 Deployment", ROLLED, "Ready"),
        ("apps/v1 Deployment", ROLLED | {"replicas": 2}, "Pending has old replicas left"),
        ("apps/v1 Deployment", ROLLED | condition("Available", "False"), "Pending is not available"),
        (
            "apps/v1 Deployment",
            condition("Progressing", "False", "ProgressDeadlineExceeded"),
            "Failed has failed: ProgressDeadlineExceeded",
        ),
        ("apps/v1 StatefulSet", {}, UNREADY),
        ("apps/v1 StatefulSet", {"replicas": 1, "readyReplicas": 1}, "Pending is rolling out"),
        ("apps/v1 StatefulSet", ROLLED, "Ready"),
        ("apps/v1 DaemonSet", {}, "Pending has not been seen by its controller"),
        ("apps/v1 DaemonSet", {"observedGeneration": 2}, "Ready"),
        ("apps/v1 DaemonSet", OLD_PODS, "Pending is rolling out"),
        ("apps/v1 ReplicaSet", {"readyReplicas": 1}, UNREADY),
        ("batch/v1 Job", {"active": 1}, "Pending is not complete"),
        ("batch/v1 Job", condition("Complete", "True"), "Ready"),
        ("batch/v1 Job", condition("Failed", "True", "x" * 400), "Failed has failed: " + "x" * 288),
        ("v1 Pod", {"phase": "Failed", "message": "so"}, "Failed has failed: so"),
        ("v1 Pod", {"phase": "Succeeded"}, "Ready"),
        ("v1 Pod", {"phase": "Running"}, "Pending is not ready"),
        ("v1 PersistentVolumeClaim", {}, "Pending is not bound"),
        ("v1 Service", {}, "Ready"),
        ("apiextensions.k8s.io/v1 CustomResourceDefinition", {}, "Pending is not established"),
        ("a.io/v1 Job", {"conditions": "odd"}, "Ready"),
        ("a.io/v1 Thing", {"observedGeneration": "1"}, UNSEEN),
        ("a.io/v1 Thing", condition("Ready", "Unknown"), "Pending is not ready"),
        ("a.io/v1 Thing", condition("Reconciling", "True"), "Pending is reconciling"),
        ("a.io/v1 Thing", condition("Stalled", "True"), "Failed has failed"),
        ("a.io/v1 Thing", dated(Ready=1) | {"observedGeneration": 2}, UNSEEN),
        ("a.io/v1 Thing", dated(Stalled=1) | {"observedGeneration": 2}, "Ready"),
        ("a.io/v1 Thing", dated(Ready=2, Stalled=1), "Ready"),
        ("a.io/v1 Thing", dated(Ready=0), "Ready"),
        ("a.io/v1 Thing", dated(Ready=0, Synced=1), UNSEEN),
        ("a.io/v1 Thing", dated(Accepted=2, Other=1), "Ready"),
    ],
)
def test_each_kind_is_judged_by_its_own_status(kind: str, status: Object | None, wanted: str) -> None:
    api_version, name = kind.split()
    judged = readiness({"apiVersion": api_version, "kind": name, "metadata": {"generation": 2}, "status": status})
    assert f"{judged.state} {judged.why}".strip() == wanted
    assert bool(judged) == (wanted == "Ready")


def test_an_object_that_is_being_deleted_is_not_ready() -> None:
    assert readiness({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}).why == "is being deleted"
