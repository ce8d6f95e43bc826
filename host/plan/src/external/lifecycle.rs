//! The state machine: one step at a time, each decided afresh from the parent and the last observation.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::delta::Delta;
use super::description::Comparator;
use super::proof::{is_as_sent, to_remember};
use super::record::{Adoption, adoption, is_read_only};
use super::{Description, Observation, OwnershipRecord};
use crate::compose::FieldCursor;
use crate::{Effect, FieldAction, Finding, Object, Policy, Problem, Reason, Rule, Source, UserRules, marks, text};

#[derive(Debug, PartialEq)]
pub enum Step {
    Unchanged,
    /// Store the record with the finalizer, and the spec if it has changed.
    Store(OwnershipRecord, Value),
    /// Store the record, then create the resource with this spec.
    Create(OwnershipRecord, Value),
    /// Drop the record, which does not hold, and observe again.
    Disclaim,
    Update(Value),
    /// A creation may have worked, and not show yet.
    Await(std::time::Duration),
    Stop(Problem),
}

pub struct Decision {
    pub step: Step,
    pub findings: Vec<Finding>,
}

/// What this reconcile has done so far.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub created: bool,
    /// Unix seconds.
    pub now: i64,
}

pub struct Lifecycle<'a> {
    policy: &'a Policy,
    description: &'a Description,
    rules: Vec<Rule>,
    adoption: Option<Adoption>,
}

/// What a hook is given. It has no annotations, since kubectl keeps a copy of the declared spec in one.
pub fn target(policy: &Policy, parent: &Value, spec: &Value, status: Option<&Value>) -> Value {
    let metadata = Value::from_iter(["name", "namespace", "uid"].map(|key| (key, parent.metadata()[key].clone())));
    let stored = || policy.without_host_conditions(json!({"status": parent["status"]}))["status"].clone();
    json!({"metadata": metadata, "spec": spec, "status": status.cloned().unwrap_or_else(stored)})
}

/// The spec to observe by. The recorded identity wins over the parent's, so that no edit abandons a resource.
pub fn query(description: &Description, parent: &Value, record: Option<&OwnershipRecord>) -> Value {
    record.map_or_else(|| description.identity_of(&parent["spec"]), |record| record.identity.clone())
}

impl<'a> Lifecycle<'a> {
    /// Fails if a rule or an annotation is invalid, so that no request is sent.
    pub fn new(
        policy: &'a Policy,
        description: &'a Description,
        parent: &Value,
        users: &UserRules,
    ) -> Result<Self, Problem> {
        let own = users.own.iter().filter(|rule| rule.path.starts_with(&["spec"]));
        let rules: Vec<Rule> = policy.external.iter().flatten().chain(own).cloned().collect();
        for (rule, field) in
            rules.iter().flat_map(|rule| description.identity.iter().map(move |field| (rule, &field.path)))
        {
            if rule.path.covers(field) || field.covers(&rule.path) {
                return Err(Reason::InvalidPath
                    .because(format!("`{}` covers {field}, and identity cannot be ignored", rule.path)));
            }
        }
        Ok(Self { policy, description, rules, adoption: adoption(parent)? })
    }

    pub fn decide(
        &self,
        parent: &Value,
        record: Option<&OwnershipRecord>,
        observed: Option<&Observation>,
        progress: Progress,
    ) -> Decision {
        let only = |step| Decision { step, findings: Vec::new() };
        if record.is_some_and(|record| !self.holds(parent, record, observed)) {
            return only(Step::Disclaim);
        }
        let Some(observed) = observed else { return self.when_missing(parent, record, progress) };
        let mut observed = Value::from(observed.spec.clone());
        // A service may spell a name in another case.
        self.description.identity.iter().for_each(|field| field.set(&mut observed, field.get(&parent["spec"])));
        let record = match (record, self.adoption) {
            // If a tool has dropped the annotation, store it again first.
            (Some(record), _) if OwnershipRecord::of(parent, None).is_none() => {
                return only(Step::Store(record.clone(), parent["spec"].clone()));
            }
            (Some(record), _) if let Some(problem) = self.renamed(parent, record) => return only(Step::Stop(problem)),
            (Some(record), _) if !is_read_only(parent) => record.proven(),
            (None, Some(Adoption::Adopt)) => {
                let record = OwnershipRecord { proven: true, ..self.adopted(parent) };
                return only(Step::Store(record, self.as_observed(&parent["spec"], &observed)));
            }
            _ if is_read_only(parent) => return self.only_look(&parent["spec"], &observed),
            (_, Some(_)) => OwnershipRecord { adopting: true, ..self.adopted(parent) },
            (_, None) => {
                let message = format!(
                    "{} exists already; the annotation trimtab.dev/adoption-policy takes it over",
                    self.name(parent)
                );
                return only(Step::Stop(Reason::ObjectNotOwned.because(message)));
            }
        };
        let spec = self.late_initialized(&parent["spec"], &observed);
        let unfinished = record.creating_since.is_some() && !progress.created;
        let (merged, Delta { findings, members, .. }) =
            self.delta(&self.rules, &spec, &observed, &record.members, unfinished);
        let changes: Vec<&Finding> = findings.iter().filter(|finding| finding.action.writes()).collect();
        let frozen = changes.iter().find(|found| {
            self.description.immutable.iter().any(|path| path.covers(&found.path) || found.path.covers(path))
        });
        // A member is remembered from before it is added until after it is removed.
        let (members, creating_since) = match changes.is_empty() {
            true => (members, None),
            false => (&members | &record.members, record.creating_since.filter(|_| unfinished)),
        };
        let proven = creating_since.is_some() || (record.adopted && (record.proven || changes.is_empty()));
        let adopting = record.adopting && !changes.is_empty();
        let updated = OwnershipRecord { members, creating_since, proven, adopting, ..record };
        let is_stored = OwnershipRecord::stored_on(parent).as_ref() == Some(&updated)
            && parent.has_finalizer(&marks::finalizer(&self.policy.reconciler));
        let step = match frozen {
            // An adoption that cannot work stores nothing.
            _ if (!is_stored || spec != parent["spec"]) && !(adopting && frozen.is_some()) => {
                Step::Store(updated, spec)
            }
            Some(Finding { path, .. }) => Step::Stop(
                Reason::ImmutableField
                    .because(format!("{path} differs from that of {}, where it cannot change", self.name(parent))),
            ),
            None if changes.is_empty() => Step::Unchanged,
            None => Step::Update(merged),
        };
        Decision { step, findings }
    }

    fn when_missing(&self, parent: &Value, record: Option<&OwnershipRecord>, progress: Progress) -> Decision {
        let is_anothers = is_read_only(parent)
            || match self.adoption {
                Some(Adoption::AdoptOrCreate) => false,
                adoption => record.map_or(adoption.is_some(), |record| record.adopted),
            };
        let none = BTreeSet::new();
        let (spec, Delta { findings, members, .. }) =
            self.delta(&self.rules, &parent["spec"], &Value::Null, &none, true);
        let step = match record {
            Some(record) if let Some(left) = record.may_yet_appear(progress.now) => Step::Await(left),
            _ if is_anothers => {
                let message = format!(
                    "{} does not exist, and one that is adopted or read-only is not created",
                    self.name(parent)
                );
                Step::Stop(Reason::Waiting.because(message).retried())
            }
            _ => {
                let sent = to_remember(self.policy, self.description, &parent["spec"]);
                let record = OwnershipRecord {
                    creating_since: Some(progress.now),
                    sent,
                    members,
                    ..OwnershipRecord::new(parent, self.description)
                };
                let whole =
                    self.at_spec(&self.rules, |at| at.rules.without(Effect::IgnoreFields, &parent["spec"], at.schema));
                Step::Create(record, whole.filter(Value::is_object).unwrap_or(spec))
            }
        };
        Decision { step, findings }
    }

    /// For messages.
    pub fn name(&self, parent: &Value) -> String {
        let values =
            self.description.identity.iter().filter_map(|field| crate::object::scalar_text(field.get(&parent["spec"])));
        text::line(&format!("the resource {}", Vec::from_iter(values).join("/")), 200)
    }

    fn renamed(&self, parent: &Value, record: &OwnershipRecord) -> Option<Problem> {
        let field =
            self.description.identity.iter().find(|field| field.get(&parent["spec"]) != field.get(&record.identity))?;
        let before = text::line(&field.get(&record.identity).to_string(), 200);
        Some(
            Reason::ImmutableField
                .because(format!("{} names the resource, and must be changed back to {before}", field.path)),
        )
    }

    fn adopted(&self, parent: &Value) -> OwnershipRecord {
        OwnershipRecord { adopted: true, ..OwnershipRecord::new(parent, self.description) }
    }

    /// Whether the record is still valid. An unfinished adoption must still be requested, and an attempted creation
    /// must not have found someone else's resource.
    fn holds(&self, parent: &Value, record: &OwnershipRecord, observed: Option<&Observation>) -> bool {
        if record.adopting {
            return self.adoption == Some(Adoption::AdoptOrCreate)
                && observed.is_some()
                && self.renamed(parent, record).is_none();
        }
        observed.is_none_or(|observed| {
            !record.is_attempt() || is_as_sent(self.policy, self.description, parent, record, observed)
        })
    }

    fn only_look(&self, spec: &Value, observed: &Value) -> Decision {
        let mut findings = self.delta(&self.rules, spec, observed, &BTreeSet::new(), false).1.findings;
        for finding in findings.iter_mut().filter(|finding| finding.action.writes()) {
            finding.action = if finding.declared.is_some() { FieldAction::Drifted } else { FieldAction::Ignored };
        }
        Decision { step: Step::Unchanged, findings }
    }

    /// The observed spec, with the parent's values for ignored and write-only fields. The merge's sides are swapped.
    fn as_observed(&self, spec: &Value, observed: &Value) -> Value {
        let write_only =
            self.description.comparators.iter().filter(|(_, comparator)| *comparator == Comparator::WriteOnly);
        let kept = self.rules.iter().map(|rule| &rule.path).chain(write_only.map(|(path, _)| path));
        let rules: Vec<_> = kept
            .map(|path| Rule { effect: Effect::IgnoreFields, path: path.clone(), source: Source::Reconciler })
            .collect();
        self.delta(&rules, observed, spec, &BTreeSet::new(), false).0
    }

    fn late_initialized(&self, spec: &Value, observed: &Value) -> Value {
        let allowed = self
            .at_spec(&self.rules, |at| at.rules.without(Effect::IgnoreFields, observed, at.schema))
            .unwrap_or_default();
        let mut initialized = spec.clone();
        for field in self.description.late_initialized.iter().filter(|field| field.get(spec).is_null()) {
            field.set(&mut initialized, field.get(&allowed));
        }
        initialized
    }

    fn delta<'d>(
        &'d self,
        rules: &[Rule],
        declared: &Value,
        observed: &Value,
        ours: &'d BTreeSet<String>,
        unfinished: bool,
    ) -> (Value, Delta<'d>) {
        let mut delta =
            Delta { description: self.description, ours, unfinished, findings: Vec::new(), members: BTreeSet::new() };
        let merged = self.at_spec(rules, |at| delta.merge(at, declared, observed));
        (if merged.is_null() { json!({}) } else { merged }, delta)
    }

    fn at_spec<T>(&self, rules: &[Rule], work: impl FnOnce(&FieldCursor<'_>) -> T) -> T {
        work(&FieldCursor::root(&self.policy.parent.info.schema, rules, None).field("spec"))
    }
}
