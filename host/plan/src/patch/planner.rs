//! Makes the plan for one patch, with the composer that plans a dependent.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserializer;
use serde_json::Value;

use super::Patch;
use super::handover::{Leaf, credit_unheld, hand_over, restore, step_back};
use super::state::PatchState;
use crate::compose::{Composer, Evidence, FieldCursor, KeepLive, Settings, compose_object, dropped_among, release};
use crate::conflict_rules::ConflictRules;
use crate::field_set::Managers;
use crate::finding::conflict;
use crate::object::{is_empty_collection, map_at};
use crate::settled::Scope;
use crate::state::{MAX_BYTES, State};
use crate::write::identify;
use crate::{
    ConflictPolicy, DependentKind, Effect, FieldAction, Finding, Object, ObjectId, Path, Problem, Reason, Rule,
    Settled, UserRules, Write, marks, rules_on_dependent,
};

/// What a host has seen of one patch on one object.
#[derive(Clone, Debug, Default)]
pub struct PatchMemory {
    /// The fields that no one but patches held, so that a change to one is drift.
    pub own: BTreeSet<Path>,
    pub settled: Option<Settled>,
}

#[derive(Debug, PartialEq)]
pub enum PatchAction {
    Unchanged,
    /// Send this merge patch or JSON patch under no manager's name, then plan again.
    Prepare(Value),
    /// After a withdrawal's apply, plan again.
    Apply(Write),
    /// The same as `Prepare`, and the last step of a withdrawal.
    HandOver(Value),
    Blocked(Problem),
}

#[derive(Debug)]
pub struct PatchPlan {
    pub action: PatchAction,
    /// For every field.
    pub findings: Vec<Finding>,
    /// Annotations on the object that have no effect.
    pub not_allowed: Vec<Problem>,
    intent: u64,
}

impl PatchPlan {
    pub(super) fn only(action: PatchAction) -> Self {
        Self { action, findings: Vec::new(), not_allowed: Vec::new(), intent: 0 }
    }

    /// What to remember once the plan has been carried out. `response` is that of its apply.
    pub fn memory(&self, manager: &str, response: Option<&str>) -> PatchMemory {
        let is_own = |finding: &&Finding| match finding.action {
            FieldAction::Set | FieldAction::Correct => true,
            FieldAction::InSync | FieldAction::Claim => {
                (finding.ours || !finding.others.is_empty())
                    && finding.others.iter().all(|other| marks::is_parents_manager(other))
            }
            _ => false,
        };
        PatchMemory {
            own: self.findings.iter().filter(is_own).map(|finding| finding.path.clone()).collect(),
            settled: response.and_then(|json| self.settled(manager, &mut serde_json::Deserializer::from_str(json))),
        }
    }

    fn settled<'j>(&self, manager: &str, live: impl Deserializer<'j>) -> Option<Settled> {
        Settled::new(self.intent, live, manager, Scope::Main)
    }
}

pub fn plan_patch(manager: &str, patch: &Patch, live: &Value, memory: &PatchMemory) -> PatchPlan {
    let Patch { id, shown, kind, fields, .. } = patch;
    let (is_withdrawal, takes_back_own, kind) = (patch.is_withdrawal(), kind.on_conflict.is_none(), &kind.rules);
    Planner { manager, kind, id, shown, fields, live, memory, is_withdrawal, takes_back_own, shared_by: None }.plan()
}

#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    pub manager: &'a str,
    pub kind: &'a DependentKind,
    pub id: &'a ObjectId,
    pub shown: &'a str,
    pub fields: &'a Value,
    /// Null to create a shared dependent.
    pub live: &'a Value,
    pub memory: &'a PatchMemory,
    pub is_withdrawal: bool,
    /// Fields that were its own are forced, whatever `onConflict` says.
    pub takes_back_own: bool,
    /// For a shared dependent, the Reconciler and the rules on the parent.
    pub shared_by: Option<(&'a str, &'a UserRules)>,
}

impl Planner<'_> {
    pub fn plan(&self) -> PatchPlan {
        self.try_plan().unwrap_or_else(|problem| PatchPlan::only(PatchAction::Blocked(problem)))
    }

    fn try_plan(&self) -> Result<PatchPlan, Problem> {
        let (Self { manager, kind, live, memory, .. }, (rules, not_allowed)) = (*self, self.rules()?);
        let (managers, key) = (Managers::of(live, manager, ""), PatchState::key(manager));
        let mut root = FieldCursor::root(&kind.schema, &rules, Some(&managers)).added(live.is_null());
        root.rules.is_in_share = self.shared_by.is_some();
        let stored = PatchState::of(live, &key);
        let remembered = State { set: stored.set.clone(), shared: stored.shared.clone(), ..State::default() };
        let compose = |on_conflict| {
            let yield_to = &kind.options.yield_to;
            let mut composer = Composer::new(Settings {
                conflict_rules: ConflictRules { manager, on_conflict, yield_to, supersedes: &[], force_status: false },
                evidence: Evidence::Values,
                keep_live: KeepLive::Ours,
                remembered: &remembered,
                filled: &[],
                generated: &[],
                verbose: true,
            });
            let body = compose_object(&mut composer, &root, self.fields, Some(live));
            (composer, body)
        };
        let (mut composer, mut body) =
            compose(if self.is_withdrawal { ConflictPolicy::Yield } else { kind.options.on_conflict });
        let mut conflicts = composer.findings.iter().filter(|one| one.action == FieldAction::Conflict).peekable();
        if self.takes_back_own
            && conflicts.peek().is_some()
            && conflicts.all(|finding| memory.own.contains(&finding.path))
        {
            (composer, body) = compose(ConflictPolicy::Force);
        }

        let state = self.state(&composer, &stored)?;
        composer.needs_write |= state.as_deref() != live.annotation(&key);
        store(&mut body, ["annotations", &key], state);
        self.mark(&mut composer, &managers, &mut body);
        release(&mut composer, &root, Some(&body), live);
        // With no managedFields, the server credits every field to a made-up manager.
        let force = composer.force || (managers.ours.is_none() && managers.others.is_empty() && !live.is_null());
        let (first, needs_write, mut findings) = (composer.first_patch(live), composer.needs_write, composer.findings);
        findings.retain(|finding| !finding.path.starts_with(&["metadata", "annotations", &key]));
        for lost in findings.iter_mut().filter(|one| one.action == FieldAction::Set && !one.ours) {
            lost.action = if memory.own.contains(&lost.path) { FieldAction::Correct } else { FieldAction::Set };
        }
        let spared = dropped_among(&self.ignored_by_other_shares(&managers), &root, Some(&body), live);
        let restoration = self.restoration(&mut findings, &stored, &rules, &spared);

        let mut hasher = DefaultHasher::new();
        (self.fields, &rules).hash(&mut hasher);
        let mut plan = PatchPlan { action: PatchAction::Unchanged, findings, not_allowed, intent: hasher.finish() };
        let is_due = (needs_write || live.is_null())
            && memory.settled.is_none_or(|known| Some(known) != plan.settled(manager, live));
        plan.action = if let Some(problem) = conflict(self.shown, &plan.findings) {
            self.make_way(&plan.findings).map_or(PatchAction::Blocked(problem), PatchAction::Prepare)
        } else if !is_due {
            let last = self.is_withdrawal.then(|| hand_over(live, manager));
            last.flatten().map_or(PatchAction::Unchanged, PatchAction::HandOver)
        } else if let Some(before) =
            restoration.or(first).or_else(|| self.shared_by.is_none().then(|| credit_unheld(&root, &body, live))?)
        {
            PatchAction::Prepare(before)
        } else {
            let (api_version, live) =
                if live.is_null() { (&self.fields["apiVersion"], None) } else { (&live["apiVersion"], Some(live)) };
            identify(&mut body, api_version, self.id, live);
            PatchAction::Apply(Write { body, force, first: None })
        };
        Ok(plan)
    }

    /// Adds the marks of a shared dependent, which no rule covers and which are always forced.
    fn mark(&self, composer: &mut Composer<'_>, managers: &Managers<'_>, body: &mut Value) {
        let Some((reconciler, _)) = self.shared_by else { return };
        // A share that outlasts this apply may turn out to be the last, and only marks let that one delete the object.
        let stays = !self.is_withdrawal
            || body.members().any(|(name, value)| name != "metadata" || !is_empty_collection(value));
        for (map, key, value) in [("labels", marks::RECONCILER, reconciler), ("annotations", marks::SHARED, "true")] {
            store(body, [map, key], stays.then(|| value.into()));
            let (path, differs) = (["metadata", map, key], self.live.metadata()[map][key] != value);
            let is_held = managers.ours.as_ref().is_some_and(|ours| ours.at(&path).is_some());
            composer.needs_write |= !self.is_withdrawal && (differs || !is_held);
            composer.force |= differs && managers.holding(&path).next().is_some();
        }
    }

    /// Without `ignorable`, a patched object's annotations are meant for whoever owns it.
    fn rules(&self) -> Result<(Vec<Rule>, Vec<Problem>), Problem> {
        let kind = self.kind;
        let (mut rules, mut not_allowed) = match kind.options.ignorable.is_empty() && self.shared_by.is_none() {
            true => Default::default(),
            false => match rules_on_dependent(kind, self.live, self.shown) {
                Err(_) if self.is_withdrawal => Default::default(),
                on_object => on_object?,
            },
        };
        for problem in not_allowed.iter_mut().filter(|_| self.shared_by.is_none()) {
            problem.message = problem.message.replace("entry in dependents", "entry in references");
        }
        rules.extend(kind.rules.iter().cloned());
        rules.extend(self.shared_by.iter().flat_map(|(_, users)| users.for_dependent(self.id)).cloned());
        rules.sort();
        Ok((rules, not_allowed))
    }

    /// The annotation's text, if there is anything to remember.
    fn state(&self, composer: &Composer<'_>, stored: &PatchState) -> Result<Option<String>, Problem> {
        let (set, shared) = (composer.state.set.clone(), composer.state.shared.clone());
        let mut state = PatchState { set, shared, ..PatchState::default() };
        for finding in &composer.findings {
            let path = finding.path.to_string();
            let earlier = stored.replaced.get(&path).cloned().or_else(|| self.inherited(finding, &path));
            let earlier = earlier.or_else(|| self.overwritten(finding));
            state.replaced.extend(earlier.map(|earlier| (path, earlier)));
        }
        if self.is_withdrawal || state == PatchState::default() {
            return Ok(None);
        }
        match serde_json::to_string(&state).unwrap_or_default() {
            text if text.len() <= MAX_BYTES => Ok(Some(text)),
            text => Err(Reason::LimitExceeded.because(format!(
                "{}: remembering what its patch shares and overwrites takes {} bytes; the limit is {MAX_BYTES}",
                self.shown,
                text.len()
            ))),
        }
    }

    /// What another parent that holds the same value has overwritten, since this one may be the last to leave.
    fn inherited(&self, finding: &Finding, path: &str) -> Option<Value> {
        let mut parents = finding.others.iter().filter(|other| marks::is_parents_manager(other));
        parents.find_map(|other| PatchState::of(self.live, &PatchState::key(other)).replaced.remove(path))
    }

    /// The value, if it is not the patch's own and the patch takes its place.
    fn overwritten(&self, finding: &Finding) -> Option<Value> {
        let takes = self.shared_by.is_none()
            && matches!(finding.action, FieldAction::Set | FieldAction::Correct)
            && !(finding.ours && finding.others.is_empty())
            && !self.memory.own.contains(&finding.path);
        let earlier = finding.live.as_ref().filter(|_| takes && self.leaf(finding).is_some())?;
        // A list that is shared member by member keeps those of others anyway.
        let is_shared = finding.rule.is_some();
        (!is_shared).then(|| if self.id.kind.is_secret() { Value::Null } else { earlier.clone() })
    }

    /// They do not hold such a field if it was there before them, and would not set it again.
    fn ignored_by_other_shares(&self, managers: &Managers<'_>) -> BTreeSet<String> {
        let others =
            managers.others.iter().filter(|(name, _)| self.shared_by.is_some() && marks::is_parents_manager(name));
        others.flat_map(|(name, _)| PatchState::of(self.live, &PatchState::key(name)).set).collect()
    }

    /// Puts earlier values back in place of removing the fields, leaves the `spared` ones, and says so in the findings.
    fn restoration(
        &self,
        findings: &mut [Finding],
        stored: &PatchState,
        rules: &[Rule],
        spared: &[Path],
    ) -> Option<Value> {
        let leaves = spared.iter().filter_map(|path| Leaf::at(path, self.live, &self.kind.schema));
        let mut earlier = Vec::from_iter(leaves.map(|leaf| (leaf, &Value::Null)));
        for finding in findings.iter_mut().filter(|finding| finding.action == FieldAction::Remove) {
            if spared.contains(&finding.path) {
                finding.action = FieldAction::Release;
                continue;
            }
            // The struct around an ignored field goes from the patch, but not from the object.
            let ignores = |rule: &Rule| rule.effect != Effect::AdditiveMembers && rule.path.covers(&finding.path);
            let stays = self.is_withdrawal || self.shared_by.is_none();
            let kept = (stays && rules.iter().any(ignores)).then_some(&Value::Null);
            if let Some((leaf, value)) = self.leaf(finding).zip(kept.or(stored.replaced.get(&finding.path.to_string())))
            {
                finding.declared = Some(value.clone()).filter(|value| !value.is_null());
                finding.action = if value.is_null() { FieldAction::Release } else { FieldAction::Set };
                earlier.push((leaf, value));
            }
        }
        restore(self.live, self.manager, &earlier)
    }

    /// Parents that hold a value together, and all want another, would otherwise wait for each other for ever.
    fn make_way(&self, findings: &[Finding]) -> Option<Value> {
        let is_held_together = |finding: &&Finding| {
            finding.action == FieldAction::Conflict
                && finding.ours
                && finding.others.iter().any(|other| marks::is_parents_manager(other))
        };
        let leaves = findings.iter().filter(is_held_together).filter_map(|finding| self.leaf(finding));
        step_back(self.live, self.manager, &Vec::from_iter(leaves))
    }

    fn leaf(&self, finding: &Finding) -> Option<Leaf> {
        Leaf::at(&finding.path, self.live, &self.kind.schema)
    }
}

/// Sets or removes a label or an annotation of the host's. A rule on its whole map may have kept the old one in the body.
fn store(body: &mut Value, [map, key]: [&str; 2], value: Option<String>) {
    let entries = map_at(body, &["metadata", map]);
    entries.remove(key);
    entries.extend(value.map(|value| (key.to_owned(), value.into())));
    if entries.is_empty() {
        map_at(body, &["metadata"]).remove(map);
    }
}
