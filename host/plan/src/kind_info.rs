//! What discovery says of a kind.

use crate::{GroupKind, Schema};

/// One served version of a kind.
#[derive(Clone, Debug, PartialEq)]
pub struct KindInfo {
    pub api_version: String,
    pub kind: GroupKind,
    pub plural: String,
    pub namespaced: bool,
    pub status_subresource: bool,
    pub schema: Schema,
}
