//! The forms in which an object is written.

use serde_json::Value;
use trimtab_plan::Write;

#[derive(Clone, Copy)]
pub enum WriteRequest<'b> {
    Apply {
        body: &'b Value,
        force: bool,
    },
    /// A server-side apply with force, as a dry run.
    TryApply(&'b Value),
    MergePatch(&'b Value),
    JsonPatch(&'b Value),
    /// The same as a dry run.
    TryJsonPatch(&'b Value),
    Create {
        body: &'b Value,
        dry_run: bool,
    },
    /// Deletes only this version of the object. With `orphan`, its dependents are kept.
    Delete {
        live: &'b Value,
        orphan: bool,
    },
    /// Evicts only the pod of this UID. The URL is that of its `eviction`.
    Evict(&'b Value),
}

impl<'b> WriteRequest<'b> {
    /// A JSON patch if it is an array, and otherwise a merge patch.
    pub fn patch(patch: &'b Value) -> Self {
        if patch.is_array() { Self::JsonPatch(patch) } else { Self::MergePatch(patch) }
    }

    /// Whether the server only checks it.
    pub fn is_dry_run(self) -> bool {
        matches!(self, Self::TryApply(_) | Self::TryJsonPatch(_) | Self::Create { dry_run: true, .. })
    }
}

impl<'b> From<&'b Write> for WriteRequest<'b> {
    fn from(write: &'b Write) -> Self {
        write.first.as_ref().map_or(Self::Apply { body: &write.body, force: write.force }, Self::JsonPatch)
    }
}
