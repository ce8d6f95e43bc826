//! Whether an object is ready, by the kstatus conventions.

use serde_json::Value;

use crate::Object;

/// Whether an object does its job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// Its status is current, and says so.
    Ready,
    /// With the rest of a sentence that starts with the object's name.
    Pending(String),
    /// It will not become ready by waiting.
    Failed(String),
}

/// Judges a live object as the host does for `Ready` and `after`.
pub fn readiness(object: &Value) -> Readiness {
    let status = Status(object);
    if object.is_terminating() {
        return Readiness::Pending("is being deleted".into());
    }
    if object["status"]["observedGeneration"]
        .as_i64()
        .is_some_and(|seen| object.metadata()["generation"].as_i64() > Some(seen))
    {
        return Readiness::Pending("has changes that its controller has not seen".into());
    }
    if let Some(stalled) = status.condition("Stalled", "True") {
        return failed(stalled);
    }
    if status.condition("Reconciling", "True").is_some() {
        return Readiness::Pending("is reconciling".into());
    }
    let group = object["apiVersion"].text().split_once('/').map_or("", |(group, _)| group);
    match (group, object["kind"].text()) {
        ("apps", "Deployment") => status.deployment(),
        ("apps", "StatefulSet") => status.stateful_set(),
        ("apps", "DaemonSet") => status.daemon_set(),
        ("apps", "ReplicaSet") => status.counts(status.replicas(), &["readyReplicas", "availableReplicas"]),
        ("batch", "Job") => match status.condition("Failed", "True") {
            Some(condition) => failed(condition),
            None => require(status.condition("Complete", "True").is_some(), "is not complete"),
        },
        ("", "Pod") => match object["status"]["phase"].text() {
            "Succeeded" => Readiness::Ready,
            "Failed" => failed(&object["status"]),
            _ => require(status.condition("Ready", "True").is_some(), "is not ready"),
        },
        ("", "PersistentVolumeClaim") => require(object["status"]["phase"] == "Bound", "is not bound"),
        ("", "Service") => require(
            object["spec"]["type"] != "LoadBalancer" || object["spec"]["clusterIP"].is_string(),
            "has no address",
        ),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => match status.condition("NamesAccepted", "False") {
            Some(condition) => failed(condition),
            None => require(status.condition("Established", "True").is_some(), "is not established"),
        },
        _ => require(
            status.condition("Ready", "False").or(status.condition("Ready", "Unknown")).is_none(),
            "is not ready",
        ),
    }
}

fn require(ready: bool, otherwise: &str) -> Readiness {
    if ready { Readiness::Ready } else { Readiness::Pending(otherwise.into()) }
}

fn failed(cause: &Value) -> Readiness {
    let said: Vec<_> =
        ["has failed", cause["reason"].text(), cause["message"].text()].into_iter().filter(|s| !s.is_empty()).collect();
    Readiness::Failed(said.join(": ").chars().take(300).collect())
}

struct Status<'v>(&'v Value);

impl Status<'_> {
    fn condition(&self, kind: &str, status: &str) -> Option<&Value> {
        self.0["status"]["conditions"].items().iter().find(|found| found["type"] == kind && found["status"] == status)
    }

    fn count(&self, field: &str) -> i64 {
        self.0["status"][field].as_i64().unwrap_or(0)
    }

    fn replicas(&self) -> i64 {
        self.0["spec"]["replicas"].as_i64().unwrap_or(1)
    }

    fn counts(&self, wanted: i64, fields: &[&str]) -> Readiness {
        // The counts stay out of the text, or each step of a rollout would rewrite the parent's status.
        match fields.iter().find(|field| self.count(field) < wanted) {
            Some(_) => Readiness::Pending("has replicas that are not ready".into()),
            None => require(self.count("replicas") <= wanted, "has old replicas left"),
        }
    }

    fn deployment(&self) -> Readiness {
        match self.condition("Progressing", "False") {
            Some(condition) if condition["reason"] == "ProgressDeadlineExceeded" => failed(condition),
            _ if self.condition("Available", "False").is_some() => Readiness::Pending("is not available".into()),
            _ => self.counts(self.replicas(), &["updatedReplicas", "readyReplicas", "availableReplicas"]),
        }
    }

    fn stateful_set(&self) -> Readiness {
        let strategy = &self.0["spec"]["updateStrategy"];
        let partition = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
        let updated = strategy["type"] == "OnDelete"
            || self.count("updatedReplicas") >= self.replicas().saturating_sub(partition);
        match self.counts(self.replicas(), &["readyReplicas"]) {
            Readiness::Ready => require(updated, "is rolling out"),
            pending => pending,
        }
    }

    fn daemon_set(&self) -> Readiness {
        if self.0["status"]["observedGeneration"].is_null() {
            return Readiness::Pending("has not been seen by its controller".into());
        }
        self.counts(self.count("desiredNumberScheduled"), &["updatedNumberScheduled", "numberReady", "numberAvailable"])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_is_judged_by_its_own_status() {
        let condition =
            |kind, status, reason| json!({"conditions": [{"type": kind, "status": status, "reason": reason}]});
        let rolled = json!({"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
        for (api_version, kind, status, wanted) in [
            ("v1", "ConfigMap", json!(null), "Ready"),
            ("apps/v1", "Deployment", json!({}), "Pending"),
            ("apps/v1", "Deployment", rolled.clone(), "Ready"),
            ("apps/v1", "Deployment", condition("Progressing", "False", "ProgressDeadlineExceeded"), "Failed"),
            ("apps/v1", "StatefulSet", json!({"replicas": 1, "readyReplicas": 1}), "Pending"),
            ("apps/v1", "StatefulSet", rolled, "Ready"),
            ("apps/v1", "DaemonSet", json!({"desiredNumberScheduled": 0}), "Pending"),
            ("apps/v1", "DaemonSet", json!({"observedGeneration": 2}), "Ready"),
            ("batch/v1", "Job", json!({"active": 1}), "Pending"),
            ("batch/v1", "Job", condition("Complete", "True", ""), "Ready"),
            ("batch/v1", "Job", condition("Failed", "True", "BackoffLimitExceeded"), "Failed"),
            ("v1", "Pod", json!({"phase": "Failed"}), "Failed"),
            ("v1", "PersistentVolumeClaim", json!({"phase": "Pending"}), "Pending"),
            ("example.com/v1", "Job", json!({}), "Ready"),
            ("example.com/v1", "Thing", json!({"observedGeneration": 1}), "Pending"),
            ("example.com/v1", "Thing", condition("Ready", "Unknown", ""), "Pending"),
            ("example.com/v1", "Thing", condition("Stalled", "True", ""), "Failed"),
        ] {
            let object =
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "status": status});
            assert!(format!("{:?}", readiness(&object)).starts_with(wanted), "{object}");
        }
    }
}
