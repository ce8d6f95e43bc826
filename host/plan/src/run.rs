//! A dependent that stands for one run of something, as a hook's Job does. It holds nothing that has to last.

use serde_json::Value;

use crate::{DeletionPolicy, Desired, GroupKind, Object, Problem, Readiness, Reason, annotations, marks};

pub(crate) const MAX_NAME_BYTES: usize = 128;

/// Neither a trial nor the brake counts the deletion of such an object.
pub fn is_run(object: &Value) -> bool {
    object.annotation(marks::RUN).is_some()
}

/// Whether the live object is from another run, and has to make room.
pub(crate) fn is_outlived(desired: &Desired, live: &Value) -> Result<bool, Problem> {
    let is_other = desired.object.annotation(marks::RUN) != live.annotation(marks::RUN);
    if is_other && (desired.deletion_policy == DeletionPolicy::Retain || annotations::retains(live)) {
        let message = format!("{} is from an earlier run, and is retained; delete it to let it run", desired.shown);
        return Err(Reason::ImmutableField.because(message));
    }
    Ok(is_other)
}

/// A Pod is ready while it runs, but its run is over only when it has ended.
pub(crate) fn readiness(live: &Value, usual: Readiness) -> Readiness {
    match live["status"]["phase"].text() {
        _ if usual != Readiness::Ready || !GroupKind::of(live).is("", "Pod") => usual,
        "Succeeded" => usual,
        _ => Readiness::Pending("is still running".into()),
    }
}
