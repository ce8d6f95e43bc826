//! Follows rules down into an object.

use serde_json::Value;

use super::{Effect, Rule, Source};
use crate::object::{is_empty_collection, scalar_text};
use crate::path::Step;
use crate::schema::Node;

/// The rules at one position in an object.
#[derive(Clone, Default)]
pub(crate) struct Cursor<'r> {
    /// Rules that lead further down, with the steps that are left.
    open: Vec<(&'r Rule, &'r [Step])>,
    /// The strongest rule that ignores this position.
    pub ignored: Option<&'r Rule>,
    /// The Reconciler or the plugin ignores drift here, so a first declaration is set.
    pub sets_once: bool,
    /// A rule on the parent does so too, or what a share sets would depend on which parent has created the object.
    pub is_in_share: bool,
    pub additive: Option<&'r Rule>,
}

impl<'r> Cursor<'r> {
    pub fn new(rules: impl IntoIterator<Item = &'r Rule>) -> Self {
        Self { open: rules.into_iter().map(|rule| (rule, &rule.path.0[..])).collect(), ..Self::default() }
    }

    pub fn field(&self, name: &str) -> Self {
        self.follow(|step| matches!(step, Step::Field(field) if field == name))
    }

    /// Enters a list item. A rule applies if it selects any of the item's versions, declared or live.
    pub fn item(&self, list: Node<'_>, versions: &[Option<&Value>]) -> Self {
        self.follow(|step| versions.iter().flatten().any(|item| selects(step, list, item)))
    }

    /// Whether one rule singles out both items by their values.
    pub fn singles_out(&self, list: Node<'_>, one: &Value, other: &Value) -> bool {
        let mut steps = self.open.iter().filter_map(|(_, steps)| steps.first());
        steps.any(|step| *step != Step::Items(Vec::new()) && selects(step, list, one) && selects(step, list, other))
    }

    fn follow(&self, matches: impl Fn(&Step) -> bool) -> Self {
        let mut next = Self { open: Vec::new(), additive: None, ..*self };
        for (rule, steps) in &self.open {
            match steps.split_first().filter(|(step, _)| matches(step)) {
                None => {}
                Some((_, [])) if rule.effect == Effect::AdditiveMembers => next.additive = Some(rule),
                Some((_, [])) => {
                    next.sets_once |=
                        !rule.is_from_user() || (self.is_in_share && rule.source == Source::ParentAnnotation);
                    if next.ignored.is_none_or(|known| known.effect < rule.effect) {
                        next.ignored = Some(rule);
                    }
                }
                Some((_, rest)) => next.open.push((rule, rest)),
            }
        }
        next
    }

    pub fn only_additive(&self) -> Self {
        let mut only = self.clone();
        only.open.retain(|(rule, _)| rule.effect == Effect::AdditiveMembers);
        only
    }

    /// A rule that treats some parts of this value differently from others.
    pub fn dividing(&self) -> Option<&'r Rule> {
        self.additive.or(self.open.first().map(|(rule, _)| *rule))
    }

    pub fn is_never_set(&self) -> bool {
        self.ignored.is_some_and(|rule| rule.effect == Effect::IgnoreFields)
    }

    /// The value without what rules at least as strong as `weakest` ignore.
    pub fn without(&self, weakest: Effect, value: &Value, schema: Node<'_>) -> Option<Value> {
        if self.ignored.is_some_and(|rule| rule.effect >= weakest) {
            return None;
        }
        let kept: Value = match value {
            _ if self.open.is_empty() => return Some(value.clone()),
            Value::Object(map) => {
                let kept = |(key, value): (&String, _)| {
                    Some((key.clone(), self.field(key).without(weakest, value, schema.field(key))?))
                };
                map.iter().filter_map(kept).collect()
            }
            Value::Array(items) => {
                let kept = |item| self.item(schema, &[Some(item)]).without(weakest, item, schema.item());
                items.iter().filter_map(kept).collect()
            }
            scalar => scalar.clone(),
        };
        // An empty struct may mean something, as `emptyDir` does. An emptied map or list does not.
        (schema.is_struct() || !is_empty_collection(&kept) || is_empty_collection(value)).then_some(kept)
    }
}

fn selects(step: &Step, list: Node<'_>, item: &Value) -> bool {
    let Step::Items(conditions) = step else { return false };
    conditions.iter().all(|(key, wanted)| list.item_field(item, key).and_then(scalar_text).as_ref() == Some(wanted))
}
