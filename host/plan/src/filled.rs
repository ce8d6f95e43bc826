//! Fields that the plugin declares as empty, and that a controller fills in once and for good.

use serde_json::Value;

use crate::compare::is_zero;
use crate::path::Step;
use crate::{ApiStatus, Finding, GroupKind, Path};

/// These need no refusal to be known, so they are no conflict either.
const KNOWN: [(&str, &str); 3] =
    [("PersistentVolumeClaim", "volumeName"), ("Pod", "nodeName"), ("Service", "clusterIP")];

pub(crate) fn known_to_be_filled(kind: &GroupKind) -> impl Iterator<Item = Path> {
    let known = KNOWN.iter().filter(|(name, _)| kind.is("", name));
    known.map(|(_, field)| Path(vec![Step::Field("spec".into()), Step::Field((*field).into())]))
}

pub(crate) fn is_blank(value: &Value) -> bool {
    is_zero(value) && !value.is_boolean()
}

/// Those that the server has refused to empty again. The findings must be of a verbose plan.
pub fn filled_for_good(findings: &[Finding], refusal: &ApiStatus) -> Vec<Path> {
    let is_refused = |path: &Path| {
        // A webhook may name no field.
        refusal.causes.is_empty()
            || refusal.causes.iter().any(|cause| {
                let fields = cause.field.split('[').next().unwrap_or_default().split('.');
                path.starts_with(&Vec::from_iter(fields.filter(|name| !matches!(*name, "" | "<nil>"))))
            })
    };
    let is_filled = |finding: &&Finding| {
        finding.changes_more_than_metadata()
            && finding.declared.as_ref().is_some_and(is_blank)
            && finding.live.as_ref().is_some_and(|live| !is_zero(live))
            && !finding.others.is_empty()
    };
    findings.iter().filter(is_filled).map(|finding| finding.path.clone()).filter(is_refused).collect()
}
