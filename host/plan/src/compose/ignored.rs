//! Ignored fields: whether one gets its first value or has drifted, and the record of those that have had a value.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Composer, FieldCursor, KeepLive};
use crate::compare::{covers, is_zero, same};
use crate::schema::Layout;
use crate::{Effect, FieldAction, Object, Path, canonical};

/// How many set fields are remembered per struct. It bounds the state if a plugin keeps making up new keys.
const MAX_UNDECLARED: usize = 2000;

pub(super) fn ignored_and_absent(composer: &mut Composer<'_>, at: &FieldCursor<'_>, declared: &Value) -> Option<Value> {
    let Some(value) = at.rules.without(Effect::IgnoreFields, declared, at.schema) else {
        composer.note(at, FieldAction::Ignored, Some(declared), None);
        return None;
    };
    let is_due =
        || !composer.settings.remembered.set.contains(&memo(at)) || composer.settings.generated.contains(&at.path());
    let first_time = at.rules.sets_once && is_due() && !at.sealed;
    remember_all(composer, at, &value);
    if at.fresh || first_time {
        composer.act(at, FieldAction::SetOnce, Some(declared), None);
        return Some(value);
    }
    // If we hold an absent field, the server dropped its zero value. Sending it again keeps it ours.
    let dropped = is_zero(&value) && at.is_ours();
    let agrees = dropped || same(&value, None, at.schema);
    composer.note(at, if agrees { FieldAction::Ignored } else { FieldAction::Drifted }, Some(declared), None);
    (dropped && at.ours.is_some() && at.others.is_empty()).then_some(value)
}

/// Whether to send an undeclared struct because it holds ignored fields that were copied to a replacement.
pub(super) fn inherits(composer: &mut Composer<'_>, at: &FieldCursor<'_>, live: Option<&Value>) -> bool {
    let never_ours = composer.settings.keep_live == KeepLive::All && at.ours.is_none();
    let inherits = live.is_some() && (never_ours || composer.settings.remembered.inherited.contains(&at.identity()));
    composer.state.inherited.extend(inherits.then(|| at.identity()));
    inherits
}

pub(super) fn compare_ignored(
    composer: &mut Composer<'_>,
    at: &FieldCursor<'_>,
    declared: Option<&Value>,
    live: &Value,
) {
    let [wanted, found] = [declared, Some(live)].map(|value| at.rules.without(Effect::IgnoreFields, value?, at.schema));
    // The server takes an empty field of a struct for a missing one, and gives it its default.
    let is_defaulted = declared.is_some_and(|declared| declared == "")
        && at.above().is_some_and(|above| above.schema.is_struct())
        && at.holders().next().is_none();
    let differs = !is_defaulted && wanted.is_some_and(|wanted| !covers(&wanted, found.as_ref(), at.schema));
    composer.note(at, if differs { FieldAction::Drifted } else { FieldAction::Ignored }, declared, Some(live));
}

pub(super) fn remember(composer: &mut Composer<'_>, at: &FieldCursor<'_>) {
    if at.rules.sets_once && !at.rules.is_never_set() && !at.is_key() {
        composer.state.set.insert(memo(at));
    }
}

/// While a struct or list item stays, its fields count as set, declared or not.
pub(super) fn keep_remembering(composer: &mut Composer<'_>, at: &FieldCursor<'_>) {
    let remembered = &composer.settings.remembered.set;
    if at.is_record() && !remembered.is_empty() && (at.rules.ignored.is_some() || at.rules.dividing().is_some()) {
        let prefix = record_memo(at);
        let inside = remembered.range(prefix.clone()..).take_while(|memo| memo.starts_with(&prefix));
        composer.state.set.extend(inside.take(MAX_UNDECLARED).cloned());
    }
}

fn remember_all(composer: &mut Composer<'_>, at: &FieldCursor<'_>, value: &Value) {
    remember(composer, at);
    match at.schema.layout(value) {
        Layout::Leaf => {}
        Layout::Fields => value.members().for_each(|(name, value)| remember_all(composer, &at.field(name), value)),
        Layout::Items => value.items().iter().for_each(|item| remember_all(composer, &at.member(item, None), item)),
    }
}

/// The fields that only we hold and no longer send, among those that someone else remembers as `set`.
pub(crate) fn dropped_among(
    set: &BTreeSet<String>,
    at: &FieldCursor<'_>,
    sent: Option<&Value>,
    live: &Value,
) -> Vec<Path> {
    match at.schema.layout(live) {
        _ if at.ours.is_none() || set.is_empty() => Vec::new(),
        Layout::Fields => {
            Vec::from_iter(live.members().flat_map(|(name, live)| {
                dropped_among(set, &at.field(name), sent.and_then(|sent| sent.get(name)), live)
            }))
        }
        Layout::Items => {
            let sent = at.schema.items_by_key(sent.unwrap_or(&Value::Null));
            Vec::from_iter(live.items().iter().flat_map(|item| {
                let key = at.schema.item_key(item);
                dropped_among(set, &at.item(&key, item, None), sent.get(&key).copied(), item)
            }))
        }
        Layout::Leaf => {
            Vec::from_iter((sent.is_none() && at.others.is_empty() && set.contains(&memo(at))).then(|| at.path()))
        }
    }
}

/// Starts with the digest of the struct or list item around the field, so that the two can be forgotten together.
fn memo(at: &FieldCursor<'_>) -> String {
    let record = std::iter::successors(at.above(), |above| above.above()).find(|above| above.is_record());
    record.map(record_memo).unwrap_or_default() + &canonical::digest(&at.identity(), 6)
}

fn record_memo(record: &FieldCursor<'_>) -> String {
    canonical::digest(&record.identity(), 3)
}
