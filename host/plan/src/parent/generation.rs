//! The parent's `status.observedGeneration`, by which tools tell whether the rest of its status is current.

use serde_json::Value;

use crate::object::map_at;
use crate::parent_kind::GENERATION;
use crate::{Object, Summary};

/// It moves on only with a status that is true of this generation. Otherwise tools would take the plugin's last
/// status, or one that cannot show a failure, for success. A higher value from the plugin stands.
pub(super) fn add(fields: &mut Value, seen: &Value, summary: &Summary, has_new_status: bool) {
    let mut conditions = fields["status"]["conditions"].items().iter();
    let shows_trouble = conditions.any(|condition| condition["type"] == "Ready" && condition["status"] != "True");
    let is_current = summary.problems.is_empty() || (has_new_status && shows_trouble);
    let hosts = if is_current { &seen.metadata()["generation"] } else { &seen["status"][GENERATION] };
    let highest = hosts.as_i64().max(fields["status"][GENERATION].as_i64());
    map_at(fields, &["status"]).insert(GENERATION.into(), highest.unwrap_or(0).into());
}

/// A plugin that copies the status has not asked to write the host's part of it.
pub(crate) fn drop_copied_generation(fields: &mut Value, seen: &Value) {
    let Some(Value::Object(status)) = fields.get_mut("status") else { return };
    if status.get(GENERATION) == Some(&seen["status"][GENERATION]) {
        status.remove(GENERATION);
        if status.is_empty() {
            map_at(fields, &[]).remove("status");
        }
    }
}
