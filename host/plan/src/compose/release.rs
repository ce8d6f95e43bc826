//! Fields that we hold and would no longer send.

use serde_json::{Value, json};

use super::{Composer, FieldCursor};
use crate::object::is_empty_collection;
use crate::schema::Layout;
use crate::{FieldAction, GroupKind, Object};

impl Composer<'_> {
    pub fn release(&mut self, at: &FieldCursor<'_>, sent: Option<&Value>, live: &Value) {
        let Some(ours) = at.ours else { return };
        match at.schema.layout(live) {
            Layout::Fields => {
                let all_ours = live.members().all(|(name, _)| ours.fields.contains_key(name.as_str()));
                let alone = at.others.iter().all(|(_, theirs)| theirs.is_childless());
                if sent.is_some_and(is_empty_collection) && !is_empty_collection(live) && all_ours && alone {
                    self.emptied.push(at.path());
                }
                for (name, live) in ours.fields.keys().filter_map(|name| Some((name, live.get(name)?))) {
                    self.release(&at.field(name), sent.and_then(|sent| sent.get(name)), live);
                }
            }
            Layout::Items => {
                let sent = sent.map_or(&[][..], Object::items).iter().map(|item| (at.schema.item_key(item), item));
                let sent: std::collections::HashMap<_, _> = sent.collect();
                for item in live.items() {
                    let key = at.schema.item_key(item);
                    let place = at.item(&key, item, None);
                    match sent.get(&key) {
                        None if place.ours.is_some() => self.let_go(&place, item),
                        sent => self.release(&place, sent.copied(), item),
                    }
                }
            }
            Layout::Leaf if sent.is_none() && !is_empty_collection(live) && !at.is_key() => self.let_go(at, live),
            Layout::Leaf => {}
        }
    }

    /// A JSON patch for what the apply cannot do. It removes what is abandoned, and empties maps: an apply that
    /// takes the last field out of one leaves `null`, which a custom resource refuses or keeps.
    pub fn first_patch(&self, live: &Value) -> Option<Value> {
        let replace = |path: &str, value| json!({"op": "replace", "path": path, "value": value});
        let emptied = self.emptied.iter().filter(|_| !GroupKind::of(live).is_built_in());
        let mut patch: Vec<Value> = emptied.filter_map(|path| Some(replace(&path.pointer(live)?, json!({})))).collect();
        patch.extend(
            self.abandoned.iter().filter_map(|path| Some(json!({"op": "remove", "path": path.pointer(live)?}))),
        );
        if patch.is_empty() {
            return None;
        }
        patch.push(replace("/metadata/resourceVersion", live.resource_version().into()));
        Some(patch.into())
    }

    fn let_go(&mut self, at: &FieldCursor<'_>, live: &Value) {
        let shared = at.others.iter().any(|(_, theirs)| theirs.member);
        self.act(at, if shared { FieldAction::Release } else { FieldAction::Remove }, None, Some(live));
    }
}
