//! Fields that we hold and would no longer send.

use serde_json::Value;

use super::{Composer, FieldCursor};
use crate::object::is_empty_collection;
use crate::schema::Layout;
use crate::{FieldAction, Object};

pub(crate) fn release(composer: &mut Composer<'_>, at: &FieldCursor<'_>, sent: Option<&Value>, live: &Value) {
    let Some(ours) = at.ours else { return };
    match at.schema.layout(live) {
        Layout::Fields => {
            let all_ours = live.members().all(|(name, _)| ours.fields.contains_key(name.as_str()));
            let alone = at.others.iter().all(|(_, theirs)| theirs.is_childless());
            if sent.is_some_and(is_empty_collection) && !is_empty_collection(live) && all_ours && alone {
                composer.emptied.push(at.path());
            }
            for (name, live) in ours.fields.keys().filter_map(|name| Some((name, live.get(name)?))) {
                release(composer, &at.field(name), sent.and_then(|sent| sent.get(name)), live);
            }
        }
        Layout::Items => {
            let sent = at.schema.items_by_key(sent.unwrap_or(&Value::Null));
            for item in live.items() {
                let key = at.schema.item_key(item);
                let cursor = at.item(&key, item, None);
                match sent.get(&key) {
                    None if cursor.ours.is_some() => note_dropped(composer, &cursor, item),
                    sent => release(composer, &cursor, sent.copied(), item),
                }
            }
        }
        Layout::Leaf if sent.is_none() && !is_empty_collection(live) && !at.is_key() => {
            note_dropped(composer, at, live)
        }
        Layout::Leaf => {}
    }
}

fn note_dropped(composer: &mut Composer<'_>, at: &FieldCursor<'_>, live: &Value) {
    let shared = at.others.iter().any(|(_, theirs)| theirs.member);
    composer.act(at, if shared { FieldAction::Release } else { FieldAction::Remove }, None, Some(live));
}
