//! Fields that we do not declare, and that make the server refuse our write.
//!
//! A refusal names a place, and seldom the field that is in the way. So this lists suspects near that place, and dry
//! runs tell which must go. Those are moved into our entry in `managedFields`, and the apply then removes them.
//!
//! What another manager set goes only if it is another form of what we declare, as `value` is of `valueFrom`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::compose::FieldCursor;
use crate::entries::{Entry, UNKNOWN_MANAGER, entries, entries_or_unknown, entries_patch};
use crate::field_set::{Key, Managers, has_apply_entry};
use crate::path::pointer_to;
use crate::schema::{Layout, Node};
use crate::{
    Action, ApiStatus, ConflictPolicy, Desired, FieldSet, Object, Path, Plan, Policy, Quantity, Rule, StatusCause,
    Write, predict_apply,
};

/// For one cause of a refusal.
const MAX_SUSPECTS: usize = 32;

/// A field or list item that may be removed.
#[derive(Clone, Debug, PartialEq)]
pub struct Suspect {
    pub path: Path,
    /// As the server names it: by fields and indexes.
    place: Vec<String>,
    keys: Vec<Key>,
    pub value: Value,
    /// The other managers that hold it or a part of it. A default has none.
    pub managers: BTreeSet<String>,
    /// We have stopped declaring it, and this is what others keep of it.
    is_dropped: bool,
    /// It is a thing of their own, and no other form of ours. It is a suspect only so that it can be named.
    pub is_theirs: bool,
}

/// Whose the list item is that a field lies in.
#[derive(Clone, Copy, PartialEq)]
enum Within {
    /// Also outside any item.
    Ours,
    /// Another manager's, which we have only now come to declare.
    NewlyDeclared,
    Theirs,
}

pub struct Blockers<'a> {
    policy: &'a Policy,
    desired: &'a Desired,
    rules: &'a [Rule],
    body: &'a Value,
    live: &'a Value,
    /// The write only undoes what others did.
    repairs: bool,
    /// What the apply makes of the object, without `removed`.
    merged: Value,
    /// What the server has against `merged`.
    causes: Vec<StatusCause>,
    pub removed: Vec<Suspect>,
}

impl<'a> Blockers<'a> {
    /// `None` unless the refusal finds the result of an update invalid.
    pub fn new(
        policy: &'a Policy,
        desired: &'a Desired,
        plan: &'a Plan,
        live: &'a Value,
        refusal: &ApiStatus,
    ) -> Option<Self> {
        let Action::Update(Write { body, first: None, .. }) = &plan.action else { return None };
        // An admission policy names no field, and is not to be satisfied at others' cost.
        let names_fields = !refusal.causes.is_empty() && refusal.causes.iter().all(|cause| !cause.field.is_empty());
        // Any of others' values would make room, and none of them is at fault.
        let is_too_large =
            refusal.causes.iter().any(|cause| matches!(&*cause.reason, "FieldValueTooLong" | "FieldValueTooMany"));
        (refusal.code == 422 && names_fields && !is_too_large && !refusal.is_immutable_change()).then(|| Self {
            merged: predict_apply(&desired.kind.schema, &policy.manager, "", live, body),
            causes: refusal.causes.clone(),
            removed: Vec::new(),
            rules: &plan.rules,
            repairs: plan.repairs,
            policy,
            desired,
            body,
            live,
        })
    }

    /// Whether the update leaves any field in the object that it does not declare.
    pub fn may_exist(policy: &Policy, desired: &Desired, plan: &Plan, live: &Value) -> bool {
        let Action::Update(Write { body, first: None, .. }) = &plan.action else { return false };
        let merged = predict_apply(&desired.kind.schema, &policy.manager, "", live, body);
        merged.members().any(|(name, value)| !matches!(&**name, "metadata" | "status") && body[name] != *value)
    }

    /// Whether the server accepts the write without `removed`.
    pub fn is_clear(&self) -> bool {
        self.causes.is_empty()
    }

    /// The first cause that has suspects, and those with the likeliest and smallest first.
    pub fn suspects(&self) -> Option<(StatusCause, Vec<Suspect>)> {
        let (managers, mut all) = (Managers::of(self.live, &self.policy.manager, ""), Vec::new());
        // Their paths are of another version, so any field may be theirs.
        let entries = entries(self.live).into_iter().filter(|entry| entry.subresource != "status");
        if !self
            .may_force(entries.filter(|entry| self.live["apiVersion"] != entry.api_version).map(|entry| entry.manager))
        {
            return None;
        }
        let root = FieldCursor::root(&self.desired.kind.schema, self.rules, Some(&managers));
        self.collect(&root, &self.merged, Some(self.body), Within::Ours, &mut Vec::new(), &mut all);
        self.causes.iter().find_map(|cause| {
            let place = place_of(cause);
            let mut near = Vec::from_iter(all.iter().filter_map(|one| Some((self.distance(cause, &place, one)?, one))));
            near.sort_by_key(|(distance, one)| (one.is_theirs, *distance));
            let near = Vec::from_iter(near.into_iter().take(MAX_SUSPECTS).map(|(_, one)| one.clone()));
            (!near.is_empty()).then(|| (cause.clone(), near))
        })
    }

    /// A JSON patch to try, which has the effect of the apply without these too.
    pub fn trial(&self, suspects: &[Suspect]) -> Value {
        self.patch_to(&self.without(suspects))
    }

    /// The same with other values in another manager's field. If one of them passes, the field may be there, and only
    /// its value does not go with ours, as a limit that is below our request.
    pub fn trials_of_values(&self, suspect: &Suspect, guilty: &[Suspect]) -> Vec<Value> {
        let others = Vec::from_iter(guilty.iter().filter(|one| *one != suspect).cloned());
        let mut values = Vec::from([0, 1_000_000_000].map(|number| varied(&suspect.value, number, true)));
        values.dedup();
        values.retain(|value| *value != suspect.value && !suspect.managers.is_empty());
        let is_field = matches!(suspect.keys.last(), Some(Key::Field(_)));
        let trial = |value: Value| {
            let mut merged = self.without(&others);
            replace(&mut merged, self.desired.kind.schema.root(), &suspect.keys, Some(&value));
            self.patch_to(&merged)
        };
        values.into_iter().filter(|_| is_field).map(trial).collect()
    }

    fn patch_to(&self, wanted: &Value) -> Value {
        let names = BTreeSet::from_iter(wanted.members().chain(self.live.members()).map(|(name, _)| name));
        let changed = names.into_iter().filter(|name| *name != "metadata" && wanted[name] != self.live[name]);
        let step = |name: &String| {
            let path = pointer_to("", name);
            match wanted.get(name) {
                Some(value) => json!({"op": "add", "path": path, "value": value}),
                None => json!({"op": "remove", "path": path}),
            }
        };
        let metadata = ["labels", "annotations"]
            .map(|name| json!({"op": "add", "path": format!("/metadata/{name}"), "value": wanted.metadata()[name]}));
        changed.map(step).chain(metadata).collect()
    }

    /// Whether a trial that met the causes `left` got rid of this one, whatever else it broke.
    pub fn relieves(&self, cause: &StatusCause, left: &[StatusCause]) -> bool {
        let count = |causes: &[StatusCause]| causes.iter().filter(|other| is_alike(cause, other)).count();
        count(left) < count(&self.causes)
    }

    /// Whether it also broke nothing.
    pub fn improves(&self, cause: &StatusCause, left: &[StatusCause]) -> bool {
        self.relieves(cause, left) && left.iter().all(|new| self.causes.iter().any(|known| is_alike(known, new)))
    }

    pub fn remove(&mut self, suspects: Vec<Suspect>, left: Vec<StatusCause>) {
        (self.merged, self.causes) = (self.without(&suspects), left);
        self.removed.extend(suspects);
    }

    /// A merge patch that makes `removed` ours alone. It changes no field.
    pub fn patch(&self) -> Option<Value> {
        let schema = &self.desired.kind.schema;
        let mut entries = entries_or_unknown(self.live, schema);
        for Suspect { keys, value, .. } in &self.removed {
            entries.iter_mut().for_each(|entry| entry.fields.remove(keys));
            let below = keys.iter().fold(schema.root(), |node, key| match key {
                Key::Field(name) => node.field(name),
                Key::Item(_) => node.item(),
            });
            let fields = FieldSet::of(value, below).under(keys);
            entries.push(Entry::new(&self.policy.manager, true, self.live["apiVersion"].text(), fields));
        }
        entries_patch(self.live, entries)
    }

    fn without(&self, suspects: &[Suspect]) -> Value {
        let mut merged = self.merged.clone();
        suspects.iter().for_each(|suspect| replace(&mut merged, self.desired.kind.schema.root(), &suspect.keys, None));
        merged
    }

    /// Lists all that may go, with each part ahead of its whole.
    fn collect(
        &self,
        at: &FieldCursor<'_>,
        value: &Value,
        sent: Option<&Value>,
        within: Within,
        trail: &mut Vec<(String, Key)>,
        found: &mut Vec<Suspect>,
    ) {
        let is_reserved = matches!(&trail[..], [(name, _)] if matches!(&**name, "metadata" | "status"));
        if is_reserved || at.rules.ignored.is_some() || at.rules.additive.is_some() || at.is_key() {
            return;
        }
        let may_go = sent.is_none() && self.may_remove(at, value);
        // An apply removes a field that nobody holds along with any part of it.
        let is_divisible =
            at.schema.layout(value) != Layout::Leaf && (sent.is_some() || at.is_item() || !at.others.is_empty());
        let start = found.len();
        if is_divisible {
            for (name, value) in value.members() {
                trail.push((name.clone(), Key::Field(name.clone())));
                self.collect(&at.field(name), value, sent.and_then(|sent| sent.get(name)), within, trail, found);
                trail.pop();
            }
            let sent = at.schema.items_by_key(sent.unwrap_or(&Value::Null));
            for (index, item) in value.items().iter().enumerate() {
                let key = at.schema.item_key(item);
                trail.push((index.to_string(), Key::Item(key.clone())));
                let (cursor, declared) = (at.item(&key, item, None), sent.get(&key).copied());
                let is_edited = || sent.iter().any(|(key, ours)| self.has_edited_key(at, key, ours, item));
                let within = match declared {
                    _ if within == Within::Theirs => within,
                    _ if cursor.ours.is_some() => Within::Ours,
                    None if is_edited() => within,
                    None => Within::Theirs,
                    Some(_) if self.repairs || !has_apply_entry(self.live, &self.policy.manager) => Within::Ours,
                    Some(_) => Within::NewlyDeclared,
                };
                self.collect(&cursor, item, declared, within, trail, found);
                trail.pop();
            }
        }
        if may_go {
            // A map without its only member would be left as null.
            if value.members().count() == 1
                && found.len() > start
                && found.last().is_some_and(|last| last.keys.len() == trail.len() + 1)
            {
                found.pop();
            }
            let (place, keys) = trail.iter().cloned().unzip();
            let is_known = |name: &&str| *name != UNKNOWN_MANAGER && *name != self.policy.manager;
            let managers = BTreeSet::from_iter(at.holders().filter(is_known).map(str::to_owned));
            let is_collection = value.is_array() || at.schema.is_map();
            let is_theirs = !managers.is_empty()
                && match within {
                    Within::Ours => is_collection,
                    // A plain value gives way to another form as it would to another value.
                    Within::NewlyDeclared => is_collection || value.is_object(),
                    Within::Theirs => true,
                };
            let (path, value, is_dropped) = (at.path(), value.clone(), at.ours.is_some());
            found.push(Suspect { path, place, keys, value, managers, is_dropped, is_theirs });
        }
    }

    /// Whether `item` is what someone made of `ours`, by changing its key. An item has nothing else to go by but its name.
    fn has_edited_key(&self, list: &FieldCursor<'_>, key: &str, ours: &Value, item: &Value) -> bool {
        let cursor = list.item(key, ours, None);
        let is_missing = cursor.ours.is_none() && cursor.others.is_empty();
        is_missing && ours["name"] == item["name"] && (self.repairs || !item["name"].is_null())
    }

    fn may_remove(&self, at: &FieldCursor<'_>, value: &Value) -> bool {
        let has_rule = at.unignored(value).as_ref() != Some(value) || at.rules.only_additive().dividing().is_some();
        let is_writable = |paths: &[Path]| paths.iter().any(|path| path.covers(&at.path()));
        let is_within_reach = at.others.is_empty() || self.desired.kind.writable.as_deref().is_none_or(is_writable);
        !has_rule && is_within_reach && self.may_force(at.holders())
    }

    fn may_force<'m>(&self, managers: impl Iterator<Item = &'m str>) -> bool {
        self.desired.conflict_rules(self.policy).toward(managers, false) == ConflictPolicy::Force
    }

    /// How far a suspect is from the place of a cause. `None` if it has nothing to do with it.
    fn distance(&self, cause: &StatusCause, place: &[String], suspect: &Suspect) -> Option<u8> {
        let (its, reason) = (&suspect.place[..], cause.reason.trim_start_matches("FieldValue"));
        let [around, further] = [1, 2].map(|steps| &place[..place.len().saturating_sub(steps)]);
        let value = place.iter().fold(&self.merged, |value, step| match step.parse::<usize>() {
            Ok(index) if value.is_array() => &value[index],
            _ => &value[step],
        });
        let is_twin = matches!(suspect.keys.last(), Some(Key::Item(_)))
            && its.len() == around.len()
            && its.starts_with(further)
            && place.last().is_some_and(|name| suspect.value.get(name) == Some(value));
        let is_in = |scope: &[String]| its.starts_with(scope) && its.len() <= scope.len() + 2;
        let is_named_in =
            |scope: &[String]| is_in(scope) && its.get(scope.len()).is_some_and(|name| mentions(cause, name));
        // A built-in kind's complaint about a plain value names the other field, if it is about one.
        let is_plain = self.desired.id.kind.is_built_in() && !value.is_object() && !value.is_array();
        match reason {
            "Duplicate" if is_twin => Some(0),
            "Duplicate" | "NotFound" | "Required" if its == around => Some(0),
            "Forbidden" if its == place => Some(0),
            _ if its.starts_with(place) => Some(1),
            _ if is_named_in(around) || is_named_in(further) => Some(2),
            _ if is_in(around) && (!is_plain || matches!(reason, "Forbidden" | "Required")) => Some(3),
            "Invalid" if is_twin => Some(4),
            _ if suspect.is_dropped && place.starts_with(its) => Some(4),
            _ => None,
        }
    }
}

/// A cause about the whole of a custom resource has the field `<nil>`.
fn place_of(cause: &StatusCause) -> Vec<String> {
    let mut place = Vec::new();
    for part in cause.field.split_inclusive(']').filter(|part| *part != "<nil>") {
        let (fields, key) = part.split_once('[').map_or((part, None), |(fields, key)| (fields, key.strip_suffix(']')));
        place.extend(fields.split('.').filter(|name| !name.is_empty()).chain(key).map(str::to_owned));
    }
    place
}

fn mentions(cause: &StatusCause, name: &str) -> bool {
    // Past the words "Invalid value".
    let complaint = cause.message.split_once(": ").map_or("", |(_, rest)| rest);
    complaint.split(|c: char| !c.is_alphanumeric()).any(|word| word.eq_ignore_ascii_case(name))
}

/// Indexes do not count, since they shift when an item goes.
fn is_alike(one: &StatusCause, other: &StatusCause) -> bool {
    let [ours, theirs] = [one, other].map(|cause| cause.field.chars().filter(|c| !c.is_ascii_digit()));
    one.reason == other.reason && ours.eq(theirs)
}

/// With this in place of each number and quantity, and each flag turned. Text changes only if it is the `whole` value.
fn varied(value: &Value, number: u64, whole: bool) -> Value {
    match value {
        Value::Bool(flag) => (!flag).into(),
        Value::Number(_) => number.into(),
        Value::String(text) if Quantity::parse(text).is_some() => format!("{number}G").into(),
        Value::String(_) if whole => "else".into(),
        Value::Object(map) => map.iter().map(|(name, value)| (name, varied(value, number, false))).collect(),
        _ => value.clone(),
    }
}

/// Without a `new` value for a field, removes it. An item is always removed.
fn replace(value: &mut Value, schema: Node<'_>, keys: &[Key], new: Option<&Value>) {
    match (value, keys) {
        (Value::Object(map), [Key::Field(name)]) => match new {
            Some(new) => drop(map.insert(name.clone(), new.clone())),
            None => drop(map.remove(name)),
        },
        (Value::Array(items), [Key::Item(key)]) => items.retain(|item| schema.item_key(item) != *key),
        (Value::Object(map), [Key::Field(name), rest @ ..]) => {
            map.get_mut(name).into_iter().for_each(|value| replace(value, schema.field(name), rest, new));
        }
        (Value::Array(items), [Key::Item(key), rest @ ..]) => {
            let item = items.iter_mut().find(|item| schema.item_key(item) == *key);
            item.into_iter().for_each(|item| replace(item, schema.item(), rest, new));
        }
        _ => {}
    }
}
