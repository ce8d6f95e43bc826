//! Works out what a handler changed in an object that it echoed. Applying the echo would claim every field.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::compare::same;
use crate::compose::FieldCursor;
use crate::marks::MANAGER_PREFIX;
use crate::object::is_empty_collection;
use crate::schema::Layout;
use crate::{Finding, Object, ParentKind, Path};

/// The part of `echo` that differs from what the handler was shown, or that we manage already.
pub(super) fn claims(at: &FieldCursor<'_>, echo: &Value, shown: Option<&Value>) -> Option<Value> {
    let layout = at.schema.layout(echo);
    let Some(shown) = shown.filter(|shown| at.schema.layout(shown) == layout) else { return Some(echo.clone()) };
    let claimed: Value = match layout {
        Layout::Leaf => return (at.ours.is_some() || !same(echo, Some(shown), at.schema)).then(|| echo.clone()),
        Layout::Fields => {
            let claim = |(name, value): (&String, &Value)| {
                Some((name.clone(), claims(&at.field(name), value, shown.get(name))?))
            };
            // Typed clients print null for what is unset.
            let present = echo.members().filter(|(name, value)| !value.is_null() || shown.get(name) == Some(value));
            present.filter_map(claim).collect::<Map<_, _>>().into()
        }
        Layout::Items => {
            let twins = by_key(at, shown);
            let claim = |item| {
                let key = at.schema.item_key(item);
                let twin = twins.get(&key).copied();
                let mut part = claims(&at.item(&key, item, twin), item, twin)?;
                at.schema.copy_keys(item, &mut part);
                Some(part)
            };
            echo.items().iter().filter_map(claim).collect()
        }
    };
    let held_itself = at.ours.is_some_and(|ours| ours.member) && (at.is_record() || is_empty_collection(echo));
    (held_itself || !is_empty_collection(&claimed)).then_some(claimed)
}

fn by_key<'v>(list: &FieldCursor<'_>, items: &'v Value) -> HashMap<String, &'v Value> {
    items.items().iter().map(|item| (list.schema.item_key(item), item)).collect()
}

/// What the handler took out of a parent and an apply would leave there, each with its JSON pointer.
pub(crate) fn removals(
    root: &FieldCursor<'_>,
    kind: &ParentKind,
    [shown, echo, live]: [&Value; 3],
) -> Vec<(String, Finding)> {
    let mut search = Removals { writable: &kind.writable, found: Vec::new() };
    search.below(root, "", [shown, echo, live]);
    // Whitebox could not write such a status, so its handlers drop others' fields of it without meaning to.
    search.found.retain(|(pointer, _)| !(kind.info.status_subresource && pointer.starts_with("/status/")));
    search.found
}

struct Removals<'w> {
    writable: &'w [Path],
    found: Vec<(String, Finding)>,
}

impl Removals<'_> {
    fn visit(&mut self, at: &FieldCursor<'_>, pointer: String, [shown, echo, live]: [&Value; 3]) {
        if at.rules.ignored.is_some() || shown.is_null() || shown == echo {
            return;
        }
        let is_divided = at.rules.dividing().is_some()
            || at.others.iter().any(|(manager, _)| manager.starts_with(MANAGER_PREFIX))
            || matches!(&*pointer, "/metadata" | "/status");
        if !echo.is_null() || is_divided {
            self.below(at, &pointer, [shown, echo, live]);
        } else if shown == live
            && at.schema.default() != Some(live)
            && self.writable.iter().any(|path| path.covers(&at.path()))
        {
            let others = at.others.iter().map(|(manager, _)| (*manager).to_owned()).collect();
            self.found.push((pointer, Finding { others, ..Finding::change(at.path(), None, live) }));
        }
    }

    fn below(&mut self, at: &FieldCursor<'_>, pointer: &str, [shown, echo, live]: [&Value; 3]) {
        match at.schema.layout(live) {
            Layout::Leaf => {}
            Layout::Fields => {
                let editable = ["labels", "annotations", "finalizers", "ownerReferences"];
                for (name, live) in
                    live.members().filter(|(name, _)| pointer != "/metadata" || editable.contains(&name.as_str()))
                {
                    let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
                    self.visit(&at.field(name), pointer, [&shown[name], &echo[name], live]);
                }
            }
            Layout::Items => {
                let versions = [shown, echo].map(|items| by_key(at, items));
                for (index, live) in live.items().iter().enumerate() {
                    let key = at.schema.item_key(live);
                    let [shown, echo] =
                        versions.each_ref().map(|items| items.get(&key).copied().unwrap_or(&Value::Null));
                    self.visit(&at.item(&key, live, None), format!("{pointer}/{index}"), [shown, echo, live]);
                }
            }
        }
    }
}
