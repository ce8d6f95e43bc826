//! Walks the declared and the live object together, and builds the body field by field.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Map, Value};

use super::field_cursor::field_names;
use super::ignored::{compare_ignored, ignored_and_absent, inherits, keep_remembering, remember};
use super::order::Order;
use super::shared::compose_shared;
use super::{Composer, FieldCursor, KeepLive};
use crate::object::is_empty_collection;
use crate::schema::Layout;
use crate::{FieldAction, Object};

/// The fields to send, without the object's identity.
pub(crate) fn compose_object(
    composer: &mut Composer<'_>,
    root: &FieldCursor<'_>,
    declared: &Value,
    live: Option<&Value>,
) -> Value {
    // Always present, so that ignored labels and annotations are never dropped along with it.
    let metadata = declared.metadata().members().filter(|(name, _)| *name != "name" && *name != "namespace");
    let metadata: Value = metadata.map(|(name, value)| (name, value.clone())).collect();
    let mut names = field_names(root, Some(declared), live).into_iter().map(String::as_str).collect::<BTreeSet<_>>();
    names.retain(|name| !matches!(*name, "apiVersion" | "kind"));
    names.insert("metadata");
    let members =
        names.into_iter().map(|name| (name, if name == "metadata" { Some(&metadata) } else { declared.get(name) }));
    compose_members(composer, root, members, live)
}

fn compose_value(
    composer: &mut Composer<'_>,
    at: &FieldCursor<'_>,
    declared: Option<&Value>,
    live: Option<&Value>,
) -> Option<Value> {
    if at.rules.ignored.is_some() {
        return compose_ignored(composer, at, declared, live);
    }
    if declared.is_none() && (at.rules.dividing().is_none() || at.is_item()) {
        return None;
    }
    // Removing a struct removes its ignored fields, but keeps what others put into an additive list in it.
    let dropped = (declared.is_none() && at.is_record() && !inherits(composer, at, live))
        .then(|| at.with_rules(at.rules.only_additive()));
    let at = dropped.as_ref().unwrap_or(at);
    match layout(at, declared, live) {
        Layout::Fields => compose_fields(composer, at, declared, live),
        Layout::Items => compose_items(composer, at, declared, live),
        Layout::Leaf if at.rules.dividing().is_some() => compose_shared(composer, at, declared, live),
        Layout::Leaf => composer.claim(at, declared?, live),
    }
}

fn compose_fields(
    composer: &mut Composer<'_>,
    at: &FieldCursor<'_>,
    declared: Option<&Value>,
    live: Option<&Value>,
) -> Option<Value> {
    let names = field_names(at, declared, live).into_iter();
    let members = names.map(|name| (name.as_str(), declared.and_then(|declared| declared.get(name))));
    keep(at, declared, compose_members(composer, at, members, live))
}

fn compose_members<'v>(
    composer: &mut Composer<'_>,
    at: &FieldCursor<'_>,
    declared: impl Iterator<Item = (&'v str, Option<&'v Value>)>,
    live: Option<&Value>,
) -> Value {
    keep_remembering(composer, at);
    let mut sent = Map::new();
    for (name, declared) in declared {
        if let Some(value) = compose_value(composer, &at.field(name), declared, live.and_then(|live| live.get(name))) {
            sent.insert(name.to_owned(), value);
        }
    }
    sent.into()
}

fn compose_items(
    composer: &mut Composer<'_>,
    at: &FieldCursor<'_>,
    declared: Option<&Value>,
    live: Option<&Value>,
) -> Option<Value> {
    let live_items = live.map_or(&[][..], Object::items);
    let live_keys: Vec<String> = live_items.iter().map(|item| at.schema.item_key(item)).collect();
    let positions: HashMap<&str, usize> = live_keys.iter().map(String::as_str).zip(0..live_keys.len()).rev().collect();
    let mut order = Order::default();
    let mut paired = HashSet::new();

    for item in declared.map_or(&[][..], Object::items) {
        let key = at.schema.item_key(item);
        let position = positions.get(key.as_str()).copied();
        let twin = position.map(|position| &live_items[position]);
        let cursor = at.item(&key, item, twin).added(twin.is_none());
        if let Some(mut sent) = compose_value(composer, &cursor, Some(item), twin) {
            at.schema.copy_keys(item, &mut sent);
            order.add(sent, position, cursor.rules.ignored.is_some());
        }
        // Key fields get no findings, so an item that has only keys gets one as a whole.
        let keys = at.schema.keys();
        if !keys.is_empty() && cursor.rules.ignored.is_none() && item.members().all(|(name, _)| keys.contains(name)) {
            let action = if twin.is_some() { FieldAction::InSync } else { composer.change(&cursor) };
            composer.note(&cursor, action, Some(item), twin);
        }
        paired.insert(key);
    }
    for (position, (item, key)) in live_items.iter().zip(&live_keys).enumerate() {
        if paired.insert(key.clone())
            && let Some(mut sent) = compose_value(composer, &at.item(key, item, None), None, Some(item))
        {
            at.schema.copy_keys(item, &mut sent);
            order.add(sent, Some(position), true);
        }
    }
    if !order.is_live_order() {
        composer.act(at, composer.change(at), declared, live);
    }
    keep(at, declared, order.finish().into())
}

/// Leaving out an ignored field would reset it where we are its only manager, and sending it as declared would
/// correct it. So we send the part of the live value that we hold.
fn compose_ignored(
    composer: &mut Composer<'_>,
    at: &FieldCursor<'_>,
    declared: Option<&Value>,
    live: Option<&Value>,
) -> Option<Value> {
    let Some(live) = live else { return ignored_and_absent(composer, at, declared?) };
    let ours = match composer.settings.keep_live {
        KeepLive::All => !at.rules.is_never_set(),
        KeepLive::Ours | KeepLive::Unclaimed => at.ours.is_some(),
    };
    let layout = layout(at, declared, Some(live));
    let unclaimed =
        composer.settings.keep_live == KeepLive::Unclaimed && (at.others.is_empty() || layout != Layout::Leaf);
    if declared.is_none() && !ours && !unclaimed {
        return None;
    }
    remember(composer, at);
    match layout {
        Layout::Fields => {
            compose_fields(composer, &at.sealed(at.is_record() && !is_empty_collection(live)), declared, Some(live))
        }
        Layout::Items => compose_items(composer, at, declared, Some(live)),
        Layout::Leaf => {
            compare_ignored(composer, at, declared, live);
            (ours || unclaimed).then(|| live.clone())
        }
    }
}

/// Values of different shapes replace each other whole.
fn layout(at: &FieldCursor<'_>, declared: Option<&Value>, live: Option<&Value>) -> Layout {
    let mut layouts = [declared, live].into_iter().flatten().map(|value| at.schema.layout(value));
    let first = layouts.next().unwrap_or(Layout::Leaf);
    if layouts.all(|layout| layout == first) { first } else { Layout::Leaf }
}

/// Drops a collection that is empty only because of what was left out of it.
fn keep(at: &FieldCursor<'_>, declared: Option<&Value>, sent: Value) -> Option<Value> {
    let wanted = match at.rules.ignored {
        Some(_) => at.ours.is_some_and(|ours| ours.member && (at.is_record() || ours.is_childless())),
        None => declared.is_some_and(|declared| at.is_record() || is_empty_collection(declared)),
    };
    (wanted || !is_empty_collection(&sent)).then_some(sent)
}
