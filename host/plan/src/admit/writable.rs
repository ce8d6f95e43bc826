//! Bounds what a plugin may set.

use serde_json::Value;

use crate::compose::FieldCursor;
use crate::object::is_empty_collection;
use crate::{Effect, Object, Path, Rule, Schema, Source};

/// The first field outside `writable`, which by default is all but finalizers and owner references.
pub(super) fn first_outside(object: &Value, writable: Option<&[Path]>, schema: &Schema) -> Option<Path> {
    let Some(writable) = writable else {
        let reserved = ["finalizers", "ownerReferences"].into_iter().find(|name| object.metadata().get(name).is_some());
        return format!("metadata.{}", reserved?).parse().ok();
    };
    if writable.contains(&Path::default()) {
        return None;
    }
    // Ignore the writable paths and the object's identity. Any field that is left is not writable.
    let identity = ["apiVersion", "kind", "metadata.name", "metadata.namespace"].map(str::parse::<Path>);
    let paths = writable.iter().cloned().chain(identity.into_iter().flatten());
    let rules: Vec<_> =
        paths.map(|path| Rule { effect: Effect::IgnoreFields, path, source: Source::Reconciler }).collect();
    search(&FieldCursor::root(schema, &rules, None), object, &[])
}

fn search(at: &FieldCursor<'_>, value: &Value, keys: &[String]) -> Option<Path> {
    let on_the_way = at.rules.dividing().is_some();
    match value {
        _ if at.rules.ignored.is_some() => None,
        _ if is_empty_collection(value) => (!on_the_way).then(|| at.path()),
        Value::Object(map) => {
            let mut fields = map.iter().filter(|(name, _)| !(on_the_way && keys.contains(name)));
            fields.find_map(|(name, value)| search(&at.field(name), value, &[]))
        }
        Value::Array(items) if on_the_way => {
            items.iter().find_map(|item| search(&at.item("", item, None), item, at.schema.keys()))
        }
        _ => Some(at.path()),
    }
}
