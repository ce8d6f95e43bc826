//! Makes the plan for one dependent: checks whose it is, composes its body, and adds the host's marks.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{Action, Plan};
use crate::canonical::{self, Canonical};
use crate::compose::{Composer, Evidence, FieldCursor, KeepLive, Settings, compose_object, release};
use crate::field_set::Managers;
use crate::filled::known_to_be_filled;
use crate::finding::conflict;
use crate::granular::{atomic_values, claim_members};
use crate::object::map_at;
use crate::ownership::{Ownership, former_parent, is_restored, ownership};
use crate::state::{self, State};
use crate::supersede::{reclaim, supersede};
use crate::user_rules::rules_on_dependent;
use crate::write::identify;
use crate::{
    DeletionPolicy, Desired, FieldAction, Finding, Object, Parent, Path, Policy, Problem, Reason, Rule, Settled,
    UserRules, Write, annotations, is_run, marks, run, shard,
};

/// What is known of a dependent in the cluster.
#[derive(Clone, Copy, Default)]
pub struct Observed<'a> {
    pub live: Option<&'a Value>,
    /// The object that was deleted to make room for this one.
    pub predecessor: Option<&'a Value>,
    pub settled: Option<Settled>,
    /// The plugin could read Secrets, so the output may have their values.
    pub draws_on_secrets: bool,
    /// The [`former_parent`] of the live object is gone.
    pub is_abandoned: bool,
    /// Fields that the server has refused to empty again.
    pub filled: &'a [Path],
    /// Report every field, and not only those that need attention.
    pub verbose: bool,
}

pub fn plan_dependent(
    policy: &Policy,
    parent: &Parent,
    users: &UserRules,
    desired: &Desired,
    observed: Observed<'_>,
) -> Plan {
    let planner = Planner { policy, parent, desired, observed };
    planner.plan(users).unwrap_or_else(|problem| Plan::only(Action::Blocked(problem)))
}

struct Planner<'a> {
    policy: &'a Policy,
    parent: &'a Parent,
    desired: &'a Desired,
    observed: Observed<'a>,
}

impl Planner<'_> {
    fn plan(&self, users: &UserRules) -> Result<Plan, Problem> {
        let Self { policy, desired, observed, .. } = *self;
        let adopting = observed.live.map(|live| self.check_ownership(live)).transpose()?.unwrap_or_default();
        let source = observed.live.or(observed.predecessor);
        let (rules, not_allowed) = self.rules(users)?;
        let mut managers = source.map(|source| Managers::of(source, &policy.manager, "")).unwrap_or_default();
        // A replacement is a new object, so the old one's other managers do not count.
        managers.others.retain(|_| observed.live.is_some());
        if let Some(live) = observed.live.filter(|live| managers.ours.is_none() && !live.is_terminating())
            && let Some(patch) = supersede(live, &policy.manager, desired, &rules)
        {
            return Ok(Plan::only(Action::Supersede(patch)));
        }

        let mut root = FieldCursor::root(&desired.kind.schema, &rules, Some(&managers));
        root.fresh = source.is_none();
        let remembered = source.and_then(State::of).unwrap_or_default();
        let digest = self.digest(&root, &rules);
        let unchanged = digest == remembered.digest;
        let filled = Vec::from_iter(known_to_be_filled(&desired.id.kind).chain(observed.filled.to_vec()));
        let mut composer = Composer::new(self.settings(unchanged, &managers, &remembered, &filled));
        let mut body = compose_object(&mut composer, &root, &desired.object, source);
        (composer.state.digest, composer.state.atomic) = (digest, atomic_values(desired, &body));
        composer.needs_write |= remembered.has_other_order_than(&desired.follows);
        let may_hold_secret = !remembered.digest.is_empty() && remembered.secrets != Some(false);
        // A field rule can keep a value from an earlier call in the object.
        let keeps_old_value = may_hold_secret && !rules.is_empty() && has_other_text(&body, &desired.object);
        composer.state.secrets = match observed.draws_on_secrets {
            false if keeps_old_value => remembered.secrets,
            draws_on_secrets => Some(draws_on_secrets),
        };
        self.inherit_annotations(&mut composer, &remembered, &managers, &mut body);
        self.mark(&mut composer, &FieldCursor::root(&desired.kind.schema, &[], Some(&managers)), &mut body)?;
        if let Some(live) = observed.live {
            release(&mut composer, &root, Some(&body), live);
            // With its managedFields wiped, the server would credit every field to a made-up manager.
            composer.force |= managers.ours.is_none() && managers.others.is_empty();
        }

        identify(&mut body, &desired.object["apiVersion"], &desired.id, observed.live);
        let write =
            Write { body, force: composer.force, first: observed.live.and_then(|live| composer.first_patch(live)) };
        let mut hasher = DefaultHasher::new();
        // The digest leaves out ignored fields and a Secret's data, so hash the object where it may have those.
        let object = (!rules.is_empty() || desired.id.kind.is_secret()).then_some(&desired.object);
        (object, &rules, &composer.state.digest, self.is_owned(), &desired.follows).hash(&mut hasher);
        let is_new = if desired.echoed { remembered.deletion_policy != self.instructed_policy() } else { !unchanged };
        let (intent, pending) =
            (hasher.finish(), composer.needs_write || is_new || remembered.has_other_parent_uid(self.parent));
        let of_run = observed.live.filter(|live| is_run(&desired.object) && !live.is_terminating());
        let reruns = of_run.map(|live| run::is_outlived(desired, live)).transpose()?;
        // What has started is left as it is.
        composer.findings.retain(|_| reruns != Some(false));
        let action = self.action(write, &composer.findings, reruns, pending.then_some(intent));
        let is_due = |live: &&Value| matches!(action, Action::Update(_) | Action::Blocked(_)) && !live.is_terminating();
        let mend = observed.live.filter(is_due).filter(|_| reruns.is_none()).and_then(|live| match &managers.ours {
            Some(_) if !self.is_abandoned(live) => (!managers.ours_is_outdated)
                .then(|| claim_members(&root, &policy.manager, desired, &remembered, live))?,
            _ => reclaim(live, &policy.manager, self.parent, desired, &rules),
        });
        let is_being_replaced =
            observed.live.is_some_and(Object::is_terminating) && pending && !adopting && desired.may_be_recreated();
        let is_owner = |owner: &Value| owner["uid"] == self.parent.object.uid();
        let lacks_owner = |live: &Value| !live.metadata()["ownerReferences"].items().iter().any(is_owner);
        Ok(Plan {
            action,
            findings: composer.findings,
            not_allowed,
            repairs: unchanged,
            is_being_replaced: is_being_replaced && !is_run(&desired.object),
            reruns: reruns == Some(true),
            adds_owner: self.is_owned() && observed.live.is_some_and(lacks_owner),
            may_hold_secret,
            mend,
            rules,
            intent,
        })
    }

    /// All rules on the object, sorted, and the annotations on it that are wrong or have no effect.
    fn rules(&self, users: &UserRules) -> Result<(Vec<Rule>, Vec<Problem>), Problem> {
        let Self { desired, observed, .. } = *self;
        let source = observed.live.or(observed.predecessor);
        let on_object = source.map(|source| rules_on_dependent(&desired.kind, source, &desired.shown));
        let (mut rules, mut not_allowed) = on_object.transpose()?.unwrap_or_default();
        not_allowed.extend(observed.live.iter().flat_map(|live| annotations::faults(live, &desired.shown)));
        rules.extend(desired.kind.rules.iter().chain(&desired.rules).chain(users.for_dependent(&desired.id)).cloned());
        rules.sort();
        Ok((rules, not_allowed))
    }

    /// `unchanged` if the output is the one last applied.
    fn settings<'s>(
        &'s self,
        unchanged: bool,
        managers: &Managers<'_>,
        remembered: &'s State,
        filled: &'s [Path],
    ) -> Settings<'s> {
        let Self { policy, desired, observed, .. } = *self;
        Settings {
            conflict_rules: desired.conflict_rules(policy),
            evidence: match (unchanged, desired.id.kind.is_secret()) {
                (false, _) => Evidence::Values,
                (true, false) => Evidence::Digest,
                (true, true) => Evidence::DigestExceptData,
            },
            keep_live: match (observed.live, managers.ours_is_outdated) {
                (None, _) => KeepLive::All,
                (_, true) => KeepLive::Unclaimed,
                (_, false) => KeepLive::Ours,
            },
            remembered,
            filled,
            generated: &desired.generated,
            verbose: observed.verbose,
        }
    }

    /// For a run, `reruns` says whether the live object is from another. `pending` is the intent, if a write seems due.
    fn action(&self, write: Write, findings: &[Finding], reruns: Option<bool>, pending: Option<u64>) -> Action {
        let Self { policy, desired, observed, .. } = *self;
        match (observed.live, conflict(&desired.shown, findings)) {
            (None, _) => Action::Create(write),
            (Some(live), _) if live.is_terminating() => {
                Action::Blocked(Reason::Waiting.because(format!("{} is being deleted", desired.shown)))
            }
            _ if reruns == Some(true) => Action::Update(write),
            _ if reruns == Some(false) => Action::Unchanged(write),
            (_, Some(problem)) => Action::Blocked(problem),
            (Some(live), _)
                if let Some(intent) = pending
                    && observed.settled.is_none_or(|known| Some(known) != desired.settled(policy, intent, live)) =>
            {
                Action::Update(write)
            }
            _ => Action::Unchanged(write),
        }
    }

    /// Whether the object has yet to be adopted.
    fn check_ownership(&self, live: &Value) -> Result<bool, Problem> {
        let shown = &self.desired.shown;
        match ownership(self.policy, &self.desired.kind, self.parent, live) {
            Ownership::Ours => Ok(false),
            _ if is_restored(self.policy, self.parent, live) => Ok(false),
            _ if self.is_abandoned(live) => Ok(true),
            Ownership::Foreign(why) => Err(Reason::ObjectNotOwned.because(format!("{shown} {why}"))),
            Ownership::Adoptable => Ok(true),
        }
    }

    fn is_abandoned(&self, live: &Value) -> bool {
        self.observed.is_abandoned && former_parent(&self.desired.kind, self.parent, live).is_some()
    }

    /// Whether it is to have an owner reference.
    fn is_owned(&self) -> bool {
        let mut annotated = self.observed.live.or(self.observed.predecessor).into_iter().chain([&self.parent.object]);
        self.desired.has_owner_reference(self.parent) && !annotated.any(annotations::retains)
    }

    fn instructed_policy(&self) -> Option<DeletionPolicy> {
        Some(self.desired.deletion_policy).filter(|policy| *policy > self.desired.kind.deletion_policy)
    }

    /// A change to this form would rewrite every dependent after an upgrade.
    fn digest(&self, root: &FieldCursor<'_>, rules: &[Rule]) -> String {
        let mut output = match rules {
            [] => Cow::Borrowed(&self.desired.object),
            _ => Cow::Owned(root.unignored(&self.desired.object).unwrap_or_default()),
        };
        if self.desired.id.kind.is_secret()
            && let Some(Value::Object(data)) = output.to_mut().get_mut("data")
        {
            // A digest of a weak password would let anyone who can read metadata guess it.
            data.values_mut().for_each(|value| *value = Value::Null);
        }
        let rules = rules.iter().filter(|rule| !rule.is_from_user());
        let mut rules: Vec<_> = rules.map(|rule| (rule.effect.option(), rule.path.to_string())).collect();
        rules.sort();
        rules.dedup();
        // Annotations that retain the object stay out of the digest, so that adding one only removes the reference.
        let owner = if self.desired.has_owner_reference(self.parent) { self.parent.reference() } else { Value::Null };
        canonical::digest(&(Canonical(&output), Canonical(&owner), rules, self.instructed_policy()), 18)
    }

    /// Copies users' annotations to a replacement, and goes on sending them while our manager holds them.
    fn inherit_annotations(
        &self,
        composer: &mut Composer<'_>,
        remembered: &State,
        managers: &Managers<'_>,
        body: &mut Value,
    ) {
        let Some(source) = self.observed.live.or(self.observed.predecessor) else { return };
        for (key, value) in source.metadata()["annotations"].members().filter(|(key, _)| marks::is_user_annotation(key))
        {
            let held = managers.ours.as_ref().is_some_and(|ours| ours.at(&["metadata", "annotations", key]).is_some());
            let inherited = if held { remembered.inherited.contains(key) } else { self.observed.live.is_none() };
            if inherited && self.desired.object.annotation(key).is_none() {
                map_at(body, &["metadata", "annotations"]).insert(key.clone(), value.clone());
                composer.state.inherited.insert(key.clone());
            }
        }
    }

    /// Adds the host's marks, which no rule covers and which are always forced.
    fn mark(&self, composer: &mut Composer<'_>, root: &FieldCursor<'_>, body: &mut Value) -> Result<(), Problem> {
        composer.state.deletion_policy = self.instructed_policy();
        composer.state.after = Some(self.desired.follows.clone());
        if !self.parent.can_own(&self.desired.id) {
            composer.state.parent_uid = self.parent.object.uid().into();
        }
        let state = serde_json::to_string(&composer.state).unwrap_or_default();
        if state.len() > state::MAX_BYTES {
            return Err(Reason::LimitExceeded.because(format!(
                "{}: remembering its shared lists and ignored fields takes {} bytes; the limit is {}",
                self.desired.shown,
                state.len(),
                state::MAX_BYTES
            )));
        }
        let live = self.observed.live.unwrap_or(&Value::Null).metadata();
        let metadata = root.field("metadata");
        for (map, key, value) in [
            ("labels", marks::RECONCILER, self.policy.reconciler.clone()),
            ("annotations", marks::PARENT, self.parent.id.mark()),
            ("annotations", marks::STATE, state),
        ] {
            let within = metadata.field(map);
            let at = within.field(key);
            let differs = live[map][key] != value;
            // A change to the state annotation alone waits for the next write.
            composer.needs_write |= at.ours.is_none() || (differs && key != marks::STATE);
            composer.force |= differs && !at.others.is_empty();
            if differs && key != marks::STATE && metadata.ours.is_some() {
                composer.act(&at, FieldAction::Correct, Some(&value.as_str().into()), live[map].get(key));
            }
            map_at(body, &["metadata", map]).insert(key.into(), value.into());
        }
        // A missing shard label causes no write, and one that is there stays when the host is no longer sharded.
        if self.policy.is_sharded || live["labels"].get(marks::SHARD).is_some() {
            let is_wrong = self.observed.live.is_some_and(|live| shard::is_mislabelled(&self.parent.id, live));
            (composer.needs_write, composer.force) = (composer.needs_write || is_wrong, composer.force || is_wrong);
            map_at(body, &["metadata", "labels"]).insert(marks::SHARD.into(), shard::label(&self.parent.id).into());
        }
        let owners = metadata.field("ownerReferences");
        let stray = live["ownerReferences"]
            .items()
            .iter()
            .find(|owner| owner["uid"] == self.parent.object.uid() && owner["controller"] == true);
        if let Some(stray) = stray.filter(|_| !self.is_owned()) {
            // The garbage collector would delete what is to be retained, whoever holds the reference.
            let at = owners.item(&owners.schema.item_key(stray), stray, None);
            composer.abandoned.extend((at.ours.is_none() || !at.others.is_empty()).then(|| at.path()));
            composer.needs_write = true;
        }
        if self.is_owned() {
            let owner = self.parent.reference();
            let present = live["ownerReferences"].items().iter().find(|other| other["uid"] == owner["uid"]);
            composer.needs_write |= present != Some(&owner);
            composer.force |= present.is_some_and(|present| *present != owner);
            let owners = map_at(body, &["metadata"]).entry("ownerReferences").or_insert(json!([]));
            owners.as_array_mut().into_iter().for_each(|owners| owners.push(owner.clone()));
        }
        Ok(())
    }
}

/// Whether the body has a text that the output does not have in the same place.
fn has_other_text(body: &Value, output: &Value) -> bool {
    match body {
        Value::Object(map) => map.iter().any(|(key, value)| has_other_text(value, &output[key])),
        Value::Array(items) => items.iter().enumerate().any(|(at, item)| has_other_text(item, &output[at])),
        _ => body.is_string() && body != output,
    }
}
