//! The names that trimtab puts on objects or reads from them. Released names never change.

use serde_json::Value;

use crate::{Object, ObjectId};

/// The label that names a dependent's Reconciler.
pub const RECONCILER: &str = "trimtab.dev/reconciler";
/// The label that has the [bucket](crate::shard) of a dependent's parent.
pub const SHARD: &str = "state.trimtab.dev/shard-v1";
pub const HOST_LABELS: [&str; 2] = [RECONCILER, SHARD];
/// The annotation that names a dependent's parent.
pub const PARENT: &str = "trimtab.dev/parent";

const IGNORE_FIELD_DRIFT: &str = "trimtab.dev/ignore-field-drift";
const IGNORE_FIELDS: &str = "trimtab.dev/ignore-fields";
/// The two above, then ACK's names for them, which apply only to a resource outside the cluster.
pub const IGNORE_ANNOTATIONS: [&str; 4] =
    [IGNORE_FIELD_DRIFT, IGNORE_FIELDS, "services.k8s.aws/ignore-field-drift", "services.k8s.aws/ignore-fields"];
/// On a parent, what the host remembers of its resource outside the cluster.
pub const CLAIM: &str = "state.trimtab.dev/external-v1";
/// On a dependent that several parents may share, in place of [`PARENT`].
pub(crate) const SHARED: &str = "state.trimtab.dev/shared-v1";
/// On the copy of a dependent that is being replaced.
pub(crate) const STASH: &str = "state.trimtab.dev/stash-v1";
/// On a Service, for the moment in which it has given up its node ports.
pub(crate) const PORTS_ASIDE: &str = "state.trimtab.dev/ports-v1";
/// On a dependent that stands for one run, the plugin's name for that run.
pub const RUN: &str = "state.trimtab.dev/run-v1";
/// On a parent, for the moment in which `trimtab reconcile` waits for a pass.
pub const RECONCILE: &str = "state.trimtab.dev/reconcile-v1";
pub const DELETION_POLICY: &str = "trimtab.dev/deletion-policy";
pub(crate) const ADOPT: &str = "trimtab.dev/adopt";
pub const PAUSED: &str = "trimtab.dev/paused";
pub const SKIP_FINALIZE: &str = "trimtab.dev/skip-finalize";

pub const STATE: &str = "state.trimtab.dev/v1";
pub(crate) const INSTRUCTION_PREFIX: &str = "output.trimtab.dev/";
pub(crate) const MANAGER_PREFIX: &str = "trimtab/";
/// Follows the Reconciler's manager, for the status that is stored once the writes have worked.
pub(crate) const ON_SUCCESS: &str = ":on-success";
/// Follows the Reconciler's name in the manager of a parent's share.
const SHARING: &str = ":shared";
/// Precedes the parent in the manager of a share that it has left behind. No namespace has a colon.
const LEFT: &str = "left:";
/// The server takes no longer name.
const MAX_MANAGER_BYTES: usize = 128;
const FINALIZER_PREFIX: &str = "finalizer.trimtab.dev/";

pub fn manager(reconciler: &str) -> String {
    format!("{MANAGER_PREFIX}{reconciler}")
}

/// The manager of one parent's patches. It has no UID, so that a parent that is restored from a backup finds them.
pub fn parents_manager(reconciler: &str, parent: &ObjectId) -> String {
    let whole = format!("{MANAGER_PREFIX}{reconciler}/{}/{}", parent.namespace, parent.name);
    if whole.len() <= MAX_MANAGER_BYTES {
        return whole;
    }
    let hash = short_hash(&whole);
    // No name has a `%`.
    format!("{}%{hash}", &whole[..whole.floor_char_boundary(MAX_MANAGER_BYTES - 1 - hash.len())])
}

/// The same for its part in shared dependents.
pub fn sharing_manager(reconciler: &str, parent: &ObjectId) -> String {
    parents_manager(&format!("{reconciler}{SHARING}"), parent)
}

/// The same once the parent is gone and its fields have stayed.
pub(crate) fn left_manager(reconciler: &str, parent: &ObjectId) -> String {
    sharing_manager(reconciler, &ObjectId { namespace: format!("{LEFT}{}", parent.namespace), ..parent.clone() })
}

pub fn is_left_manager(manager: &str) -> bool {
    split_parents_manager(manager).is_some_and(|(_, parent)| parent.starts_with(LEFT))
}

/// The Reconciler in a [`sharing_manager`].
pub fn sharing_reconciler(manager: &str) -> Option<&str> {
    split_parents_manager(manager)?.0.strip_suffix(SHARING)
}

/// The Reconciler in a [`parents_manager`], and the rest of the name.
pub fn split_parents_manager(manager: &str) -> Option<(&str, &str)> {
    manager.strip_prefix(MANAGER_PREFIX)?.split_once('/')
}

pub fn is_parents_manager(manager: &str) -> bool {
    split_parents_manager(manager).is_some()
}

pub(crate) fn short_hash(text: &str) -> String {
    trimtab_contract::digest(text.as_bytes()).trim_start_matches("sha256:").chars().take(16).collect()
}

pub fn finalizer(reconciler: &str) -> String {
    format!("{FINALIZER_PREFIX}{reconciler}")
}

/// Those of any Reconciler.
pub fn finalizers_on(parent: &Value) -> impl Iterator<Item = &str> {
    parent.metadata()["finalizers"].items().iter().map(Object::text).filter(|name| name.starts_with(FINALIZER_PREFIX))
}

pub fn is_host_annotation(key: &str) -> bool {
    key == PARENT || key.starts_with("state.trimtab.dev/")
}

pub(crate) fn is_user_annotation(key: &str) -> bool {
    key.starts_with("trimtab.dev/") && key != PARENT
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parents_manager_fits_the_server_and_stays_its_own() {
        let (reconciler, id) = ("r".repeat(63), |name: &str| ObjectId::from_mark(&format!("App/shop/{name}")).unwrap());
        assert_eq!(parents_manager("apps", &id("one")), "trimtab/apps/shop/one");
        assert_eq!(sharing_manager("apps", &id("one")), "trimtab/apps:shared/shop/one");
        assert_eq!(left_manager("apps", &id("one")), "trimtab/apps:shared/left:shop/one");
        assert!(is_left_manager(&left_manager(&reconciler, &id(&"n".repeat(253)))));
        let [one, other] = ["a", "b"].map(|last| sharing_manager(&reconciler, &id(&("é".repeat(100) + last))));
        assert!(one != other && one.len() <= 128, "{one}");
        assert_eq!(sharing_reconciler(&one), Some(&*reconciler));
        assert_eq!(sharing_reconciler("trimtab/apps/shop/a:shared"), None);
        assert!(!is_parents_manager("trimtab/apps:on-success"));
    }
}
