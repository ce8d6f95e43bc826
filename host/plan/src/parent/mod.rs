//! Plans the writes to a parent.

mod conditions;
mod generation;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserializer;
use serde_json::{Value, json};

use self::conditions::Merge;
pub(crate) use self::conditions::takes_synced;
pub(crate) use self::generation::drop_copied_generation;
use crate::compose::{Composer, Evidence, FieldCursor, KeepLive, Settings, compose_object, release};
use crate::field_set::{Managers, has_apply_entry};
use crate::finding::conflict;
use crate::object::{is_empty_collection, map_at};
use crate::path::Step;
use crate::settled::Scope;
use crate::state::State;
use crate::write::identify;
use crate::{Finding, Object, Parent, Part, Path, Policy, Problem, Reason, Rule, Settled, Summary, UserRules, Write};

#[derive(Debug, Default)]
pub struct ParentPlan {
    pub write: Option<Write>,
    pub problem: Option<Problem>,
    pub findings: Vec<Finding>,
    intent: u64,
}

impl ParentPlan {
    /// What to remember of the response to this plan's write.
    pub fn settled(&self, policy: &Policy, part: Part, response: &str) -> Option<Settled> {
        self.settled_as(policy, part, &mut serde_json::Deserializer::from_str(response))
    }

    fn settled_as<'j>(&self, policy: &Policy, part: Part, live: impl Deserializer<'j>) -> Option<Settled> {
        let scope = match part {
            _ if !policy.parent.info.status_subresource => Scope::Both,
            Part::Main => Scope::Main,
            Part::Status => Scope::Status,
        };
        Settled::new(self.intent, live, &policy.manager, scope)
    }
}

pub struct ParentWriter<'a> {
    pub policy: &'a Policy,
    /// As the plugin saw it. Writes are planned on the latest version.
    pub parent: &'a Parent,
    pub users: &'a UserRules,
    /// What the plugin gave to `set-parent`. `None` leaves the fields as they are.
    pub fields: Option<&'a Value>,
    /// `None` removes the host's conditions.
    pub summary: Option<&'a Summary>,
    /// RFC 3339
    pub now: &'a str,
    pub verbose: bool,
}

impl ParentWriter<'_> {
    pub fn plan(&self, part: Part, live: &Value, settled: Option<Settled>) -> ParentPlan {
        let info = &self.policy.parent.info;
        let with_conditions = part == Part::Status && self.policy.parent.holds_conditions();
        let with_generation = part == Part::Status && self.policy.sets_generation();
        let has_hosts_fields = with_conditions || with_generation;
        if (part == Part::Status && !info.status_subresource) || (self.fields.is_none() && !has_hosts_fields) {
            return ParentPlan::default();
        }
        let all = self.fields.map_or_else(|| Cow::Owned(self.policy.managed(live)), Cow::Borrowed);
        let is_of_part = |name: &str| (name == "status" && info.status_subresource) == (part == Part::Status);
        let mut fields: Value =
            all.members().filter(|(name, _)| is_of_part(name)).map(|(name, value)| (name, value.clone())).collect();
        let has_nothing_to_send = is_empty_collection(&fields) && self.users.own.is_empty();
        if part == Part::Main && has_nothing_to_send && !has_apply_entry(live, &self.policy.manager) {
            return ParentPlan::default();
        }
        if part == Part::Main && self.policy.also_keeps(live) {
            let message = "set-parent can set only the status of an object that is this Reconciler's dependent too";
            let problem = (!is_empty_collection(&fields)).then(|| Reason::OutputRefused.because(message));
            return ParentPlan { problem, ..ParentPlan::default() };
        }

        let managers = Managers::of(live, &self.policy.manager, part.subresource());
        let (superseded, forgotten) = (self.policy.superseded(), State::default());
        let compose = |rules: &[Rule], fields: &Value| {
            let mut composer = Composer::new(Settings {
                conflict_rules: self.policy.parent_conflict_rules(&superseded),
                evidence: Evidence::Values,
                keep_live: KeepLive::Ours,
                remembered: &forgotten,
                filled: &[],
                generated: &[],
                verbose: self.verbose,
            });
            let root = FieldCursor::root(&info.schema, rules, Some(&managers));
            let body = compose_object(&mut composer, &root, fields, Some(live));
            release(&mut composer, &root, Some(&body), live);
            (composer, body)
        };

        // Users' rules cover the plugin's fields but not the host's conditions, so those fields are composed first.
        let mut findings = Vec::new();
        if !self.users.own.is_empty() {
            let (composer, body) = compose(&self.users.own, &fields);
            findings.extend(composer.findings.into_iter().filter(|finding| finding.rule.is_some()));
            fields = body;
        }
        if with_conditions {
            self.add_conditions(&mut fields, live);
        }
        if let Some(summary) = self.summary.filter(|_| with_generation) {
            generation::add(&mut fields, &self.parent.object, summary, self.fields.is_some());
        }
        let (composer, mut body) = compose(&[], &fields);
        let first = composer.first_patch(live);
        let covered = |finding: &Finding| findings.iter().any(|known: &Finding| known.path == finding.path);
        let uncovered: Vec<Finding> = composer.findings.into_iter().filter(|finding| !covered(finding)).collect();
        findings.extend(uncovered);

        let mut hasher = DefaultHasher::new();
        fields.hash(&mut hasher);
        let problem = conflict(&self.parent.id.to_string(), &findings);
        let mut plan = ParentPlan { write: None, problem, findings, intent: hasher.finish() };
        let is_settled = |known| Some(known) == plan.settled_as(self.policy, part, live);
        if composer.needs_write && plan.problem.is_none() && !settled.is_some_and(is_settled) {
            identify(&mut body, &live["apiVersion"], &self.parent.id, Some(live));
            plan.write = Some(Write { body, force: composer.force, first });
        }
        plan
    }

    /// JSON patch operations, with their findings, for fields that the plugin took out of its `echo`. An apply
    /// cannot remove those that others hold.
    pub fn removals(&self, echo: &Value, live: &Value) -> Option<(Vec<Value>, Vec<Finding>)> {
        let kind = &self.policy.parent;
        let managers = Managers::of(live, &self.policy.manager, "");
        let root = FieldCursor::root(&kind.info.schema, &self.users.own, Some(&managers));
        let shown = self.policy.without_host_conditions(self.parent.object.clone());
        let found = crate::whitebox::removals(&root, kind, [&shown, echo, live]);
        // Later items go first, so that the indexes of earlier ones hold.
        let steps = Vec::from_iter(found.iter().rev().map(|(pointer, _)| json!({"op": "remove", "path": pointer})));
        (!steps.is_empty()).then(|| (steps, found.into_iter().map(|(_, finding)| finding).collect()))
    }

    /// The same for annotations. One stays if it has changed since the plugin saw it, or if a user's rule ignores it.
    pub fn annotation_removals(&self, keys: &BTreeSet<String>, live: &Value) -> Option<(Vec<Value>, Vec<Finding>)> {
        let removal = |key: &String| {
            let seen = self.parent.object.metadata()["annotations"].get(key)?;
            let path = Path(["metadata", "annotations", key].map(|name| Step::Field(name.into())).into());
            let is_due = live.metadata()["annotations"][key] == *seen
                && !self.users.own.iter().any(|rule| rule.path.covers(&path));
            let step = json!({"op": "remove", "path": path.pointer(live)?});
            is_due.then(|| (step, Finding::change(path, None, seen)))
        };
        let (steps, findings): (Vec<_>, _) = keys.iter().filter_map(removal).unzip();
        (!steps.is_empty()).then_some((steps, findings))
    }

    /// Whether someone has edited the parent since the plugin saw it, so that forcing could undo their edit.
    pub fn is_overtaken(&self, live: &Value) -> bool {
        let seen = &self.parent.object;
        let mut fields =
            live.members().chain(seen.members()).filter(|(name, _)| *name != "metadata" && *name != "status");
        fields.any(|(name, _)| live[name] != seen[name])
            || ["labels", "annotations"].iter().any(|name| live.metadata()[name] != seen.metadata()[name])
    }

    fn add_conditions(&self, fields: &mut Value, live: &Value) {
        let merge = Merge {
            schema: self.policy.parent.conditions_schema(),
            live: live["status"]["conditions"].items(),
            generation: &self.parent.object.metadata()["generation"],
            now: self.now,
        };
        let summary = self.summary.filter(|summary| !summary.conditions_are_refused);
        let conditions = merge.conditions(fields["status"]["conditions"].items(), summary);
        let status = map_at(fields, &["status"]);
        if conditions.is_empty() {
            status.remove("conditions");
        } else {
            status.insert("conditions".into(), conditions.into());
        }
    }
}
