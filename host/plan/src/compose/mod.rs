//! Composes the body of an apply from the declared object, the live one, its managers and the rules.
//!
//! This file walks the two objects. `claim` decides about a field that we want, `ignored` about one that
//! we do not, `shared` about an atomic value that is some of each, and `release` about what we stop sending.

mod claim;
mod field_cursor;
mod ignored;
mod pairing;
mod release;
mod shared;

use std::collections::{BTreeSet, HashMap, HashSet};

pub(crate) use claim::ConflictRules;
pub(crate) use field_cursor::FieldCursor;
pub(crate) use pairing::pair;
use serde_json::{Map, Value};

use crate::compare::meaning;
use crate::object::is_empty_collection;
use crate::schema::Layout;
use crate::state::State;
use crate::{FieldAction, Finding, Object, Path};

/// How to tell whether a field that we hold has its declared value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// The digest on the object says so, whatever the server made of the value.
    Digest,
    /// The same, but the digest leaves out the values under `data`.
    DigestExceptData,
    /// Only comparing can tell.
    Values,
}

/// Which live values of ignored fields are sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeepLive {
    Ours,
    /// Our entry is of another API version, so what nobody else holds may be ours.
    Unclaimed,
    /// The live object is being replaced.
    All,
}

pub(crate) struct Settings<'a> {
    pub conflict_rules: ConflictRules<'a>,
    pub evidence: Evidence,
    pub keep_live: KeepLive,
    pub remembered: &'a State,
    /// Report every field, and not only those that need attention.
    pub verbose: bool,
}

pub(crate) struct Composer<'a> {
    settings: Settings<'a>,
    pub findings: Vec<Finding>,
    /// What to remember, should the body be sent.
    pub state: State,
    pub needs_write: bool,
    pub force: bool,
    /// Maps that the body would take the last field out of.
    emptied: Vec<Path>,
    /// What we put there and no longer want, but cannot remove by an apply because another manager holds it.
    pub abandoned: Vec<Path>,
}

impl<'a> Composer<'a> {
    pub fn new(settings: Settings<'a>) -> Self {
        Self {
            settings,
            findings: Vec::new(),
            state: State::default(),
            needs_write: false,
            force: false,
            emptied: Vec::new(),
            abandoned: Vec::new(),
        }
    }

    /// The fields to send, without the object's identity.
    pub fn object(&mut self, root: &FieldCursor<'_>, declared: &Value, live: Option<&Value>) -> Value {
        // Always present, so that ignored labels and annotations are never dropped along with it.
        let metadata = declared.metadata().members().filter(|(name, _)| *name != "name" && *name != "namespace");
        let metadata: Value = metadata.map(|(name, value)| (name, value.clone())).collect();
        let mut names =
            field_names(root, Some(declared), live).into_iter().map(String::as_str).collect::<BTreeSet<_>>();
        names.retain(|name| !matches!(*name, "apiVersion" | "kind"));
        names.insert("metadata");
        let members =
            names.into_iter().map(|name| (name, if name == "metadata" { Some(&metadata) } else { declared.get(name) }));
        self.members(root, members, live)
    }

    fn value(&mut self, at: &FieldCursor<'_>, declared: Option<&Value>, live: Option<&Value>) -> Option<Value> {
        if at.rules.ignored.is_some() {
            return self.ignored(at, declared, live);
        }
        if declared.is_none() && (at.rules.dividing().is_none() || at.is_item()) {
            return None;
        }
        // A dropped struct takes its ignored fields along, but not what others put into an additive list.
        let dropped = (declared.is_none() && at.is_record() && !self.inherits(at, live))
            .then(|| at.with_rules(at.rules.only_additive()));
        let at = dropped.as_ref().unwrap_or(at);
        match layout(at, declared, live) {
            Layout::Fields => self.fields(at, declared, live),
            Layout::Items => self.items(at, declared, live),
            Layout::Leaf if at.rules.dividing().is_some() => self.shared(at, declared, live),
            Layout::Leaf => self.claim(at, declared?, live),
        }
    }

    fn fields(&mut self, at: &FieldCursor<'_>, declared: Option<&Value>, live: Option<&Value>) -> Option<Value> {
        let names = field_names(at, declared, live).into_iter();
        let members = names.map(|name| (name.as_str(), declared.and_then(|declared| declared.get(name))));
        keep(at, declared, self.members(at, members, live))
    }

    fn members<'v>(
        &mut self,
        at: &FieldCursor<'_>,
        declared: impl Iterator<Item = (&'v str, Option<&'v Value>)>,
        live: Option<&Value>,
    ) -> Value {
        self.keep_remembering(at);
        let mut sent = Map::new();
        for (name, declared) in declared {
            if let Some(value) = self.value(&at.field(name), declared, live.and_then(|live| live.get(name))) {
                sent.insert(name.to_owned(), value);
            }
        }
        sent.into()
    }

    fn items(&mut self, at: &FieldCursor<'_>, declared: Option<&Value>, live: Option<&Value>) -> Option<Value> {
        let live_items = live.map_or(&[][..], Object::items);
        let live_keys: Vec<String> = live_items.iter().map(|item| at.schema.item_key(item)).collect();
        let positions: HashMap<&str, usize> =
            live_keys.iter().map(String::as_str).zip(0..live_keys.len()).rev().collect();
        let mut order = Order::default();
        let mut paired = HashSet::new();

        for item in declared.map_or(&[][..], Object::items) {
            let key = at.schema.item_key(item);
            let position = positions.get(key.as_str()).copied();
            let twin = position.map(|position| &live_items[position]);
            let place = at.item(&key, item, twin).added(twin.is_none());
            if let Some(mut sent) = self.value(&place, Some(item), twin) {
                at.schema.copy_keys(item, &mut sent);
                order.add(sent, position, place.rules.ignored.is_some());
            }
            // Keys are not reported, so an item that has nothing else speaks for itself.
            let keys = at.schema.keys();
            if !keys.is_empty() && place.rules.ignored.is_none() && item.members().all(|(name, _)| keys.contains(name))
            {
                let action = if twin.is_some() { FieldAction::InSync } else { self.change(&place) };
                self.note(&place, action, Some(item), twin);
            }
            paired.insert(key);
        }
        for (position, (item, key)) in live_items.iter().zip(&live_keys).enumerate() {
            if paired.insert(key.clone())
                && let Some(mut sent) = self.value(&at.item(key, item, None), None, Some(item))
            {
                at.schema.copy_keys(item, &mut sent);
                order.add(sent, Some(position), true);
            }
        }
        if !order.is_live_order() {
            self.act(at, self.change(at), declared, live);
        }
        keep(at, declared, order.finish().into())
    }

    /// Whether the declaration here is known to be the one last applied.
    fn is_unchanged(&self, at: &FieldCursor<'_>) -> bool {
        match self.settings.evidence {
            Evidence::Digest => true,
            Evidence::DigestExceptData => !at.is_under("data"),
            Evidence::Values => false,
        }
    }

    /// What writing the declared value here amounts to.
    fn change(&self, at: &FieldCursor<'_>) -> FieldAction {
        let settled = self.settings.evidence != Evidence::Values;
        let drifted = if at.ours.is_some() { self.is_unchanged(at) } else { settled || !at.others.is_empty() };
        if drifted { FieldAction::Correct } else { FieldAction::Set }
    }

    /// Records a finding that calls for a write.
    pub fn act(&mut self, at: &FieldCursor<'_>, action: FieldAction, declared: Option<&Value>, live: Option<&Value>) {
        self.needs_write = true;
        self.note(at, action, declared, live);
    }

    fn note(&mut self, at: &FieldCursor<'_>, action: FieldAction, declared: Option<&Value>, live: Option<&Value>) {
        let routine = action.is_quiet() || matches!(action, FieldAction::Set | FieldAction::SetOnce);
        if (routine && !self.settings.verbose) || at.is_key() {
            return;
        }
        let others: BTreeSet<String> = at.holders().map(str::to_owned).collect();
        self.findings.push(Finding {
            path: at.path(),
            action,
            declared: declared.cloned(),
            live: live.cloned(),
            ours: at.is_ours(),
            others: others.into_iter().collect(),
            rule: at.rules.ignored.or(at.rules.dividing()).cloned(),
            meaning: [declared, live].iter().map(|value| value.map(|value| meaning(value, at.schema))).collect(),
        });
    }
}

impl FieldCursor<'_> {
    /// The nearest place that has a manager of its own, if this one lies inside an atomic value.
    fn atomic_root(&self) -> Option<&FieldCursor<'_>> {
        let above = self.above()?;
        above.atomic_root().or_else(|| above.schema.is_atomic().then_some(above))
    }

    fn is_ours(&self) -> bool {
        self.atomic_root().unwrap_or(self).ours.is_some()
    }

    fn holders(&self) -> impl Iterator<Item = &str> {
        self.atomic_root().unwrap_or(self).others.iter().map(|(name, _)| *name)
    }
}

/// Values of different shapes replace each other whole.
fn layout(at: &FieldCursor<'_>, declared: Option<&Value>, live: Option<&Value>) -> Layout {
    let mut layouts = [declared, live].into_iter().flatten().map(|value| at.schema.layout(value));
    let first = layouts.next().unwrap_or(Layout::Leaf);
    if layouts.all(|layout| layout == first) { first } else { Layout::Leaf }
}

/// The declared fields, and the live ones that a rule may keep.
fn field_names<'v>(at: &FieldCursor<'_>, declared: Option<&'v Value>, live: Option<&'v Value>) -> Vec<&'v String> {
    let kept = live.filter(|_| at.rules.ignored.is_some() || at.rules.dividing().is_some());
    let undeclared =
        kept.into_iter().flat_map(Object::members).filter(|(name, _)| declared.is_none_or(|d| d.get(name).is_none()));
    declared.into_iter().flat_map(Object::members).chain(undeclared).map(|(name, _)| name).collect()
}

/// Drops a collection that is empty only because of what was left out of it.
fn keep(at: &FieldCursor<'_>, declared: Option<&Value>, sent: Value) -> Option<Value> {
    let wanted = match at.rules.ignored {
        Some(_) => at.ours.is_some_and(|ours| ours.member && (at.is_record() || ours.is_childless())),
        None => declared.is_some_and(|declared| at.is_record() || is_empty_collection(declared)),
    };
    (wanted || !is_empty_collection(&sent)).then_some(sent)
}

/// Puts list items in declared order, except that ignored ones keep their live neighbours.
#[derive(Default)]
struct Order {
    declared: Vec<(Value, Option<usize>)>,
    pinned: Vec<(Value, usize)>,
}

impl Order {
    fn add(&mut self, item: Value, live_position: Option<usize>, ignored: bool) {
        match live_position {
            Some(position) if ignored => self.pinned.push((item, position)),
            _ => self.declared.push((item, live_position)),
        }
    }

    fn is_live_order(&self) -> bool {
        self.declared.iter().filter_map(|(_, position)| *position).is_sorted()
    }

    fn finish(mut self) -> Vec<Value> {
        self.pinned.sort_by_key(|(_, position)| *position);
        for (item, position) in self.pinned {
            let earlier = self.declared.iter().rposition(|(_, other)| other.is_some_and(|other| other < position));
            self.declared.insert(earlier.map_or(0, |earlier| earlier + 1), (item, Some(position)));
        }
        self.declared.into_iter().map(|(item, _)| item).collect()
    }
}
