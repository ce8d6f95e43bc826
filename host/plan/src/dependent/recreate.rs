//! Whether a change that the server refuses as immutable is worth deleting the object for, and how.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::Value;

use super::{Action, Plan};
use crate::object::map_at;
use crate::path::Step;
use crate::{
    DeletionPolicy, Desired, FieldAction, Finding, GroupKind, ImmutablePolicy, Object, Parent, Selector, annotations,
};

/// Whose change the server refused.
#[derive(Debug, PartialEq)]
pub enum Blame {
    /// The write only undoes what others did, such as a controller that has filled in a write-once field.
    Repair,
    Declaration,
    /// The declaration, if the server refuses this body too. It has the live value wherever the write would repair.
    DeclarationIfRefused(Value),
}

impl Plan {
    /// The plan must be verbose.
    pub fn blame(&self, desired: &Desired) -> Blame {
        let Action::Update(write) = &self.action else { return Blame::Repair };
        let changes = self.findings.iter().filter(|finding| {
            finding.changes_more_than_metadata() && !matches!(finding.action, FieldAction::Claim | FieldAction::Release)
        });
        let (repairs, declared): (Vec<_>, Vec<_>) = changes.partition(|finding| is_repair(finding));
        // The digest does not cover a Secret's data.
        if declared.is_empty() || (self.repairs && !desired.id.kind.is_secret()) {
            return Blame::Repair;
        }
        if repairs.is_empty() {
            return Blame::Declaration;
        }
        let mut body = write.body.clone();
        for (repair, pointer) in repairs.iter().filter_map(|repair| Some((repair, repair.path.pointer(&write.body)?))) {
            let (above, _) = pointer.rsplit_once('/').unwrap_or_default();
            match (&repair.live, repair.path.0.last()) {
                (Some(live), _) => body.pointer_mut(&pointer).into_iter().for_each(|sent| sent.clone_from(live)),
                (None, Some(Step::Field(name))) => {
                    drop(body.pointer_mut(above).map(|map| map_at(map, &[]).remove(name)))
                }
                (None, _) => {}
            }
        }
        Blame::DeclarationIfRefused(body)
    }

    /// Whether a replacement takes anything over from its predecessor.
    pub fn inherits(&self, predecessor: &Value) -> bool {
        let mut keys = predecessor.metadata()["annotations"].members().map(|(key, _)| key);
        self.has_rules || keys.any(|key| crate::marks::is_user_annotation(key))
    }
}

fn is_repair(finding: &Finding) -> bool {
    // The scheduler fills in `nodeName` without taking the field from us.
    let is_filled_in = finding.declared.as_ref().is_some_and(|declared| declared == "")
        && finding.path.starts_with(&["spec"])
        && finding.path.0.len() == 2;
    finding.action == FieldAction::Correct || is_filled_in
}

impl Desired {
    pub fn may_be_recreated(&self) -> bool {
        self.kind.options.on_immutable == ImmutablePolicy::Recreate && self.deletion_policy == DeletionPolicy::Delete
    }

    /// Why this very object must not be deleted for a replacement.
    pub fn why_irreplaceable(&self, parent: &Parent, live: &Value) -> Option<&'static str> {
        let takes_claims = live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
        if annotations::retains(live) || annotations::retains(&parent.object) {
            Some("it is retained")
        } else if is_stateful_set(live) && takes_claims && !self.hands_on_pods(live) {
            Some("its claims would go with it; set persistentVolumeClaimRetentionPolicy.whenDeleted to Retain first")
        } else {
            None
        }
    }

    /// Whether the replacement will adopt the old object's pods, which are therefore orphaned and not deleted.
    pub fn hands_on_pods(&self, live: &Value) -> bool {
        let selector = |object: &Value| serde_json::from_value::<Selector>(object["spec"]["selector"].clone()).ok();
        is_stateful_set(live) && selector(live) == selector(&self.object)
    }
}

/// The addresses that a Service names.
pub fn cluster_ips(object: &Value) -> BTreeSet<IpAddr> {
    let named = object["spec"]["clusterIPs"].items().iter().chain([&object["spec"]["clusterIP"]]);
    named.filter_map(|ip| ip.text().parse().ok()).collect()
}

fn is_stateful_set(object: &Value) -> bool {
    GroupKind::of(object).is("apps", "StatefulSet")
}
