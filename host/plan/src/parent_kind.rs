//! The kind of the parents, and what may be written to them.

use std::sync::Arc;

use crate::rules::{Ignorable, ignorable, writable};
use crate::schema::Node;
use crate::{KindInfo, Path};

pub(crate) const GENERATION: &str = "observedGeneration";

/// The server takes `status` in a request of its own, where it is a subresource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    Status,
}

impl Part {
    pub fn subresource(self) -> &'static str {
        if self == Self::Status { "status" } else { "" }
    }
}

/// The `resource` of a Reconciler with its paths checked.
#[derive(Clone, Debug, PartialEq)]
pub struct ParentKind {
    pub info: Arc<KindInfo>,
    /// The host sets conditions on it, which a Decorator does not.
    pub controller: bool,
    pub(crate) writable: Vec<Path>,
    pub(crate) ignorable: Ignorable,
}

impl ParentKind {
    /// Whether anything may be written to the status subresource, or else to the object itself.
    pub fn is_written(&self, status: bool) -> bool {
        let has_status = self.info.status_subresource;
        let reaches = |path: &Path| {
            if path.0.is_empty() {
                has_status || !status
            } else {
                (has_status && path.starts_with(&["status"])) == status
            }
        };
        (status && (self.holds_conditions() || self.holds_generation())) || self.writable.iter().any(reaches)
    }

    pub fn new(
        info: Arc<KindInfo>,
        controller: bool,
        writable_paths: Option<&[String]>,
        ignorable_paths: &[String],
    ) -> Result<Self, String> {
        let writable = match writable_paths {
            Some(paths) => writable(paths, &info.kind, &info.schema)?,
            None => "status".parse().into_iter().filter(|_| controller).collect(),
        };
        Ok(Self { ignorable: ignorable(ignorable_paths, &info.kind, &info.schema)?, info, controller, writable })
    }

    /// Whether the status has room for `observedGeneration`.
    pub(crate) fn holds_generation(&self) -> bool {
        let root = self.info.schema.root();
        let (status, field) = (root.field("status"), root.field("status").field(GENERATION));
        self.controller
            && self.info.status_subresource
            && root.allows_field("status")
            && status.allows_field(GENERATION)
            && (field.bounds().is_integer || status.leaves_open(GENERATION))
    }

    /// Whether `Synced` is among the conditions that fit the schema. If not, the host reports in Events.
    pub fn holds_synced(&self) -> bool {
        self.holds_conditions() && crate::parent::takes_synced(self.conditions_schema())
    }

    /// Whether the host writes conditions to the parent's status, as far as they fit its schema.
    pub fn holds_conditions(&self) -> bool {
        let root = self.info.schema.root();
        let (status, list) = (root.field("status"), self.conditions_schema());
        self.controller
            && self.info.status_subresource
            && root.allows_field("status")
            && status.allows_field("conditions")
            && list.allows_items()
            && ["type", "status", "reason"].iter().all(|field| list.item().allows_field(field))
    }

    pub(crate) fn conditions_schema(&self) -> Node<'_> {
        self.info.schema.root().field("status").field("conditions")
    }
}
