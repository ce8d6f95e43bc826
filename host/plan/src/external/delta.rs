//! The spec that `update` gets: the declared one, with the observed value wherever a rule or a comparator says so.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::Description;
use super::description::Comparator;
use crate::compose::{FieldCursor, pair};
use crate::object::is_empty_collection;
use crate::{Effect, FieldAction, Finding, Object, canonical};

pub(super) struct Delta<'a> {
    pub description: &'a Description,
    /// The members of additive lists that we have declared.
    pub ours: &'a BTreeSet<String>,
    /// Creation was cut short, so a field that is set once may not have been.
    pub unfinished: bool,
    pub findings: Vec<Finding>,
    /// The members of additive lists that are declared now.
    pub members: BTreeSet<String>,
}

impl Delta<'_> {
    /// Null is absent, in all three.
    pub fn merge(&mut self, at: &FieldCursor<'_>, declared: &Value, observed: &Value) -> Value {
        let [wanted, found] = [declared, observed].map(|value| self.description.normal(at, value));
        let is_ignored = at.rules.ignored.is_some();
        let is_set_once =
            is_ignored && self.unfinished && found.is_null() && !wanted.is_null() && !at.rules.is_never_set();
        let (action, merged) = if is_set_once {
            (FieldAction::SetOnce, at.rules.without(Effect::IgnoreFields, declared, at.schema).unwrap_or_default())
        } else if is_ignored {
            let reported = [declared, observed]
                .map(|value| at.rules.without(Effect::IgnoreFields, value, at.schema).unwrap_or_default());
            let [one, other] = reported.each_ref().map(|value| self.description.normal(at, value));
            (
                if !reported[0].is_null() && one != other { FieldAction::Drifted } else { FieldAction::Ignored },
                observed.clone(),
            )
        } else if self.description.compares(at, Comparator::WriteOnly) {
            return at.unignored(declared).unwrap_or_default();
        } else if both(declared, observed, Value::is_object) {
            return self.fields(at, declared, observed);
        } else if both(declared, observed, Value::is_array)
            && (at.rules.dividing().is_some() || !at.schema.keys().is_empty())
        {
            return self.items(at, declared, observed);
        } else if wanted == found
            && (declared.is_null() == observed.is_null() || !at.above().is_some_and(|above| above.schema.is_map()))
        {
            (FieldAction::InSync, observed.clone())
        } else {
            (
                if declared.is_null() { FieldAction::Remove } else { FieldAction::Set },
                at.unignored(declared).unwrap_or_default(),
            )
        };
        self.note(at, action, declared, observed);
        merged
    }

    fn fields(&mut self, at: &FieldCursor<'_>, declared: &Value, observed: &Value) -> Value {
        let names: BTreeSet<&String> = declared.members().chain(observed.members()).map(|(name, _)| name).collect();
        let merged =
            names.into_iter().map(|name| (name.clone(), self.merge(&at.field(name), &declared[name], &observed[name])));
        unless_emptied(merged.filter(|(_, value)| !value.is_null()).collect::<Map<_, _>>().into(), observed)
    }

    fn items(&mut self, at: &FieldCursor<'_>, declared: &Value, observed: &Value) -> Value {
        let (wanted, found, before) = (declared.items(), observed.items(), self.findings.len());
        let twins = self.twins(at, wanted, found);
        let mut merged = Vec::new();
        for (item, twin) in wanted.iter().zip(&twins) {
            let twin = twin.map(|index| &found[index]);
            let cursor = at.member(item, twin);
            self.members
                .extend(at.rules.additive.filter(|_| cursor.rules.ignored.is_none()).map(|_| self.name(at, item)));
            merged.push(match twin {
                None if cursor.rules.ignored.is_none() => {
                    self.note(&cursor, FieldAction::Set, item, &Value::Null);
                    // A new item has no observed value to keep, so it starts as in a creation.
                    cursor.rules.without(Effect::IgnoreFields, item, cursor.schema).unwrap_or_default()
                }
                twin => self.merge(&cursor, item, twin.unwrap_or(&Value::Null)),
            });
        }
        merged.retain(|item| !item.is_null());
        let paired: BTreeSet<usize> = twins.into_iter().flatten().collect();
        for (index, item) in found.iter().enumerate().filter(|(index, _)| !paired.contains(index)) {
            let cursor = at.member(item, None);
            let stays = cursor.rules.ignored.is_some()
                || (at.rules.additive.is_some() && !self.ours.contains(&self.name(at, item)));
            self.note(&cursor, if stays { FieldAction::Ignored } else { FieldAction::Remove }, &Value::Null, item);
            if stays {
                merged.insert(index.min(merged.len()), item.clone());
            }
        }
        let (merged, changes) =
            (Value::from(merged), self.findings[before..].iter().any(|finding| finding.action.writes()));
        let order = |list: &Value| self.description.normal(at, &at.unignored(list).unwrap_or_default());
        if !changes && order(&merged) == order(observed) {
            return observed.clone();
        }
        if !changes {
            self.note(at, FieldAction::Set, declared, observed);
        }
        unless_emptied(merged, observed)
    }

    fn twins(&self, at: &FieldCursor<'_>, wanted: &[Value], found: &[Value]) -> Vec<Option<usize>> {
        if at.schema.keys().is_empty() {
            let [wanted, found] = [wanted, found].map(|items| {
                Vec::from_iter(items.iter().map(|item| self.description.normal(&at.member(item, None), item)))
            });
            return pair(at, &wanted, &found, &[], false);
        }
        let positions: std::collections::HashMap<String, usize> =
            found.iter().map(|item| at.schema.item_key(item)).zip(0..found.len()).collect();
        wanted.iter().map(|item| positions.get(&at.schema.item_key(item)).copied()).collect()
    }

    /// How a member is remembered. Stored records depend on it.
    fn name(&self, list: &FieldCursor<'_>, item: &Value) -> String {
        let normal = self.description.normal(&list.member(item, None), item);
        canonical::digest(&list.member(&normal, None).identity(), 9)
    }

    fn note(&mut self, at: &FieldCursor<'_>, action: FieldAction, declared: &Value, observed: &Value) {
        if !at.is_key() {
            self.findings.push(Finding {
                path: at.path(),
                action,
                declared: Some(declared.clone()).filter(|value| !value.is_null()),
                live: Some(observed.clone()).filter(|value| !value.is_null()),
                ours: false,
                others: Vec::new(),
                rule: at.rules.ignored.or(at.above().and_then(|list| list.rules.additive)).cloned(),
                meaning: [declared, observed].iter().map(|value| self.description.normal(at, value)).collect(),
            });
        }
    }
}

/// Whether one has this shape, and the other has it or is absent.
fn both(one: &Value, other: &Value, has_shape: fn(&Value) -> bool) -> bool {
    (has_shape(one) || has_shape(other)) && [one, other].iter().all(|value| has_shape(value) || value.is_null())
}

fn unless_emptied(merged: Value, observed: &Value) -> Value {
    if is_empty_collection(&merged) && merged != *observed { Value::Null } else { merged }
}
