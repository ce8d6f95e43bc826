use serde::{Deserialize, Serialize};

/// Why the host could not write an object of an earlier output. See [`Context::write_errors`](crate::Context::write_errors).
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WriteError {
    /// Empty for the core group.
    pub group: String,
    /// The object's kind.
    pub kind: String,
    /// Empty at cluster scope.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// As in the parent's `Synced` condition, such as `ApplyFailed` or `FieldConflict`.
    pub reason: String,
    /// Without Secret values.
    pub message: String,
    /// Whether the last output still asked for that write. It is for reports: an output that follows it never settles.
    pub current: bool,
}
