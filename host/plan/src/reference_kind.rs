//! An entry of `references` that grants more than reading.

use std::sync::Arc;

use crate::{ConflictPolicy, DependentKind, DependentOptions, KindInfo};

#[derive(Debug, PartialEq)]
pub struct ReferenceKind {
    /// Its place in the Reconciler's `references`.
    pub index: usize,
    /// Its paths, checked as those of a dependent are.
    pub rules: DependentKind,
    /// Absent by default, when a patch takes back only the fields that it had to itself.
    pub on_conflict: Option<ConflictPolicy>,
    pub evictable: bool,
}

impl ReferenceKind {
    pub fn new(
        index: usize,
        options: DependentOptions,
        on_conflict: Option<ConflictPolicy>,
        evictable: bool,
        info: Option<Arc<KindInfo>>,
    ) -> Self {
        let options = DependentOptions { on_conflict: on_conflict.unwrap_or(ConflictPolicy::Fail), ..options };
        Self { index, rules: DependentKind::new(options, info), on_conflict, evictable }
    }

    pub fn is_writable(&self) -> bool {
        self.rules.options.writable.as_ref().is_some_and(|paths| !paths.is_empty())
    }
}
