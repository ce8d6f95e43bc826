//! A server-side apply, to a dependent or to a parent.

use serde_json::Value;

use crate::object::map_at;
use crate::{Object, ObjectId};

/// A server-side apply. Its body holds its preconditions.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub body: Value,
    pub force: bool,
    /// A JSON patch to send in place of the apply, which is then planned again.
    pub first: Option<Value>,
}

impl Write {
    /// The same write without its `resourceVersion` precondition.
    pub fn unconditional(&self) -> Self {
        let mut write = self.clone();
        map_at(&mut write.body, &["metadata"]).remove("resourceVersion");
        write
    }
}

/// Adds the identity and the preconditions to a body.
pub(crate) fn identify(body: &mut Value, api_version: &Value, id: &ObjectId, live: Option<&Value>) {
    map_at(body, &[])
        .extend([("apiVersion".into(), api_version.clone()), ("kind".into(), id.kind.kind.clone().into())]);
    // No stored object has version 1, so such an apply creates a missing object and conflicts with any other.
    let version = live.map_or("1", Object::resource_version);
    let fields = [
        ("name", &*id.name),
        ("namespace", &id.namespace),
        ("uid", live.map_or("", Object::uid)),
        ("resourceVersion", version),
    ];
    let present = fields.into_iter().filter(|(_, value)| !value.is_empty());
    map_at(body, &["metadata"]).extend(present.map(|(name, value)| (name.to_owned(), value.into())));
}
