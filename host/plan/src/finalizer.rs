//! The host's finalizer on a parent, and how that parent was deleted.
//!
//! The garbage collector takes the finalizer `orphan` off when it is done, and a host that was down would then find no
//! sign of it. So an entry in `managedFields` claims that finalizer while it is absent. A deletion adds it without
//! touching any entry. The collector's patch then removes it from every entry, and that trace lasts.

use serde_json::{Value, json};

use crate::Object;

const ORPHAN: &str = "orphan";
const ORPHAN_FIELD: &str = r#"v:"orphan""#;
/// A second field, so that the server does not drop the entry as empty once `orphan` is gone.
const LASTING_FIELD: &str = r#"v:"trimtab.dev/orphan-check""#;

/// What the deletion of a parent asks for its dependents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Propagation {
    /// In the background or the foreground.
    Cascade,
    Orphan,
    /// The entry is missing.
    Unknown,
}

impl Propagation {
    pub fn of(parent: &Value, finalizer: &str) -> Self {
        let entry = entries(parent).iter().find(|entry| entry["manager"] == finalizer);
        match entry.map(|entry| entry["fieldsV1"]["f:metadata"]["f:finalizers"].get(ORPHAN_FIELD)) {
            _ if parent.has_finalizer(ORPHAN) => Self::Orphan,
            _ if parent.has_finalizer("foregroundDeletion") => Self::Cascade,
            Some(Some(_)) => Self::Cascade,
            Some(None) => Self::Orphan,
            None => Self::Unknown,
        }
    }
}

fn entries(object: &Value) -> &[Value] {
    object.metadata()["managedFields"].items()
}

/// A merge patch that adds the first of `names` in place of the others, or removes them all, if one is needed.
/// Its `resourceVersion` precondition keeps it from dropping a finalizer that was added meanwhile.
pub fn finalizer_patch(live: &Value, names: &[impl AsRef<str>], wanted: bool) -> Option<Value> {
    let (present, ours) = (live.metadata()["finalizers"].items(), names.first().map(AsRef::as_ref).filter(|_| wanted));
    let stays = |name: &&Value| ours == name.as_str() || !names.iter().any(|known| *name == known.as_ref());
    let added = ours.filter(|ours| !live.has_finalizer(ours)).map(Value::from);
    let finalizers: Vec<Value> = present.iter().filter(stays).cloned().chain(added).collect();
    (finalizers != present).then(|| metadata_patch(live, "finalizers", finalizers.into()))
}

/// The same for a parent, together with the entry that [`Propagation::of`] reads.
pub fn parent_finalizer_patch(live: &Value, names: &[String], wanted: bool) -> Option<Value> {
    let (patch, name) = (finalizer_patch(live, names, wanted), names.first()?);
    let is_due = match wanted {
        _ if live.is_terminating() => false,
        // If `orphan` is set already, co-owning it would keep its manager from removing it.
        true => !live.has_finalizer(ORPHAN) && Propagation::of(live, name) != Propagation::Cascade,
        false => patch.is_some() && entries(live).iter().any(|entry| entry["manager"] == *name),
    };
    if !is_due {
        return patch;
    }
    let fields = json!({"f:metadata": {"f:finalizers": {ORPHAN_FIELD: {}, LASTING_FIELD: {}}}});
    // The server merges old entries of updates into one, and leaves those of applies alone.
    let ours = json!({
        "manager": name, "operation": "Apply", "apiVersion": live["apiVersion"], "fieldsType": "FieldsV1", "fieldsV1": fields,
    });
    let others = entries(live).iter().filter(|entry| entry["manager"] != *name).cloned();
    let mut whole = metadata_patch(live, "managedFields", others.chain(wanted.then_some(ours)).collect());
    if let Some(patch) = patch {
        whole["metadata"]["finalizers"] = patch.metadata()["finalizers"].clone();
    }
    Some(whole)
}

/// A merge patch with the live UID and `resourceVersion` as preconditions.
pub(crate) fn metadata_patch(live: &Value, field: &str, value: Value) -> Value {
    json!({"metadata": {"uid": live.uid(), "resourceVersion": live.resource_version(), field: value}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_tells_an_orphan_deletion_after_the_collector_is_done() {
        let names = ["ours".to_owned()];
        let held = parent_finalizer_patch(&json!({"metadata": {}}), &names, true).unwrap();
        assert_eq!(parent_finalizer_patch(&held, &names, true), None);
        let collected = serde_json::from_str(&held.to_string().replace(r#""v:\"orphan\"":{},"#, "")).unwrap();
        let with = |finalizer: &str| json!({"metadata": {"finalizers": ["ours", finalizer]}});
        for (parent, wanted) in [
            (held.clone(), Propagation::Cascade),
            (collected, Propagation::Orphan),
            (with("orphan"), Propagation::Orphan),
            (with("foregroundDeletion"), Propagation::Cascade),
            (with("another"), Propagation::Unknown),
        ] {
            assert_eq!(Propagation::of(&parent, "ours"), wanted, "{parent}");
        }
        let released = parent_finalizer_patch(&held, &names, false).unwrap();
        assert_eq!([&released["metadata"]["finalizers"], &released["metadata"]["managedFields"]], [&json!([]); 2]);
    }
}
