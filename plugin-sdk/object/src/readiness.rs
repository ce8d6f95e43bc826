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

const UNSEEN: &str = "has changes that its controller has not seen";

/// Judges a live object as the host does for `Ready` and `after`, but without its schema or a `readyWhen`.
pub fn readiness(object: &Value) -> Readiness {
    unsettled(object).unwrap_or_else(|| by_convention(object))
}

/// Judges a live object by a test that takes the place of the conventions. They still tell a failure.
pub fn readiness_by(object: &Value, test: impl FnOnce() -> Result<(), String>) -> Readiness {
    unsettled(object).unwrap_or_else(|| match (test(), by_convention(object)) {
        (Ok(()), _) => Readiness::Ready,
        (Err(_), failed @ Readiness::Failed(_)) => failed,
        (Err(why), _) => Readiness::Pending(why),
    })
}

/// Whether a condition of the object was set for an earlier generation.
pub fn is_outdated(condition: &Value, object: &Value) -> bool {
    generation_of(condition).is_some_and(|seen| object.metadata()["generation"].as_i64() > Some(seen))
}

/// Generations start at 1, so 0 is Go's way to say nothing.
fn generation_of(condition: &Value) -> Option<i64> {
    observed_generation(condition).filter(|seen| *seen != 0)
}

/// Some controllers write it as text.
fn observed_generation(holder: &Value) -> Option<i64> {
    let seen = &holder["observedGeneration"];
    seen.as_i64().or_else(|| seen.text().parse().ok())
}

fn unsettled(object: &Value) -> Option<Readiness> {
    if object.is_terminating() {
        return Some(Readiness::Pending("is being deleted".into()));
    }
    let seen = observed_generation(&object["status"])?;
    (object.metadata()["generation"].as_i64() > Some(seen)).then(|| Readiness::Pending(UNSEEN.into()))
}

fn by_convention(object: &Value) -> Readiness {
    let status = Status(object);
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
        _ if status.has_outdated_conditions() => Readiness::Pending(UNSEEN.into()),
        _ => require(status.conditions("Ready").all(|ready| has_status(ready, "True")), "is not ready"),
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

/// Some controllers write a boolean, or `false`.
fn has_status(condition: &Value, status: &str) -> bool {
    match condition["status"].as_bool() {
        Some(flag) => status == if flag { "True" } else { "False" },
        None => condition["status"].text().eq_ignore_ascii_case(status),
    }
}

struct Status<'v>(&'v Value);

impl Status<'_> {
    fn conditions(&self, kind: &str) -> impl Iterator<Item = &Value> {
        let all = self.0["status"]["conditions"].items().iter();
        all.filter(move |found| found["type"] == kind && !is_outdated(found, self.0))
    }

    fn condition(&self, kind: &'static str, status: &str) -> Option<&Value> {
        self.conditions(kind).find(|found| has_status(found, status))
    }

    /// `Ready` decides if it names a generation, then the status as a whole, and then the newest condition.
    fn has_outdated_conditions(&self) -> bool {
        let dated = || self.0["status"]["conditions"].items().iter().filter(|found| generation_of(found).is_some());
        let newest = || dated().max_by_key(|found| generation_of(found));
        let ready = dated().find(|found| found["type"] == "Ready");
        let witness = ready.or_else(|| newest().filter(|_| observed_generation(&self.0["status"]).is_none()));
        witness.is_some_and(|witness| is_outdated(witness, self.0))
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
        let wanted = self.count("desiredNumberScheduled");
        let updated =
            self.0["spec"]["updateStrategy"]["type"] == "OnDelete" || self.count("updatedNumberScheduled") >= wanted;
        match self.counts(wanted, &["numberReady", "numberAvailable"]) {
            Readiness::Ready => require(updated, "is rolling out"),
            pending => pending,
        }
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
        let dated = |kind, seen| json!({"type": kind, "status": "True", "observedGeneration": seen});
        let thing = |conditions: &[Value], wanted| ("a.io/v1", "Thing", json!({"conditions": conditions}), wanted);
        let old_pods =
            json!({"observedGeneration": 2, "desiredNumberScheduled": 1, "numberReady": 1, "numberAvailable": 1});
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
            ("example.com/v1", "Thing", json!({"observedGeneration": "1"}), "Pending"),
            ("a.io/v1", "Thing", json!({"observedGeneration": 2, "conditions": [dated("Ready", 1)]}), "Pending"),
            ("a.io/v1", "Thing", json!({"observedGeneration": 2, "conditions": [dated("Stalled", 1)]}), "Ready"),
            ("apps/v1", "DaemonSet", old_pods, "Pending"),
            thing(&[dated("Ready", 2), dated("Stalled", 1)], "Ready"),
            thing(&[dated("Ready", 1), dated("Synced", 2)], "Pending"),
            thing(&[dated("Ready", 0)], "Ready"),
            thing(&[json!({"type": "Ready", "status": false})], "Pending"),
            thing(&[json!({"type": "Ready", "status": "true"})], "Ready"),
            thing(&[json!({"type": "Ready", "status": "Degraded"})], "Pending"),
            thing(&[json!({"type": "Ready"})], "Pending"),
            thing(&[json!({"type": "Ready", "status": true}), json!({"type": "Stalled", "status": false})], "Ready"),
            thing(&[json!({"type": "Stalled", "status": true})], "Failed"),
            thing(&[dated("Ready", 0), dated("Synced", 1)], "Pending"),
            thing(&[dated("Stalled", 1)], "Pending"),
            thing(&[dated("Accepted", 2), dated("Other", 1)], "Ready"),
        ] {
            let object =
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "status": status});
            assert!(format!("{:?}", readiness(&object)).starts_with(wanted), "{object}");
        }
    }
}
