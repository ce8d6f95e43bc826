//! Who gives way when another manager holds a field that we want.

use crate::ConflictPolicy;
use crate::entries::UNKNOWN_MANAGER;
use crate::marks::{MANAGER_PREFIX, ON_SUCCESS, split_parents_manager};
use crate::text::any_glob_matches;

#[derive(Clone, Copy)]
pub(crate) struct ConflictRules<'a> {
    pub manager: &'a str,
    pub on_conflict: ConflictPolicy,
    pub yield_to: &'a [String],
    /// Other Reconcilers that this one replaces.
    pub supersedes: &'a [String],
    /// Fields under `status` are forced, whatever `on_conflict` says.
    pub force_status: bool,
}

impl ConflictRules<'_> {
    /// Whether the manager is another Reconciler, whose fields are never forced.
    pub fn is_peer(&self, rival: &str) -> bool {
        let [rival, own] = [rival, self.manager].map(|name| name.strip_suffix(ON_SUCCESS).unwrap_or(name));
        rival.starts_with(MANAGER_PREFIX) && rival != own && !self.supersedes.iter().any(|name| name == rival)
    }

    /// The same for an atomic value that is shared. The parents of one Reconciler share it by the same rules.
    pub fn is_peer_in_shared(&self, rival: &str) -> bool {
        let [theirs, ours] = [rival, self.manager].map(|name| Some(split_parents_manager(name)?.0));
        self.is_peer(rival) && (ours.is_none() || ours != theirs)
    }

    pub fn toward<'r>(&self, rivals: impl Iterator<Item = &'r str>, in_status: bool) -> ConflictPolicy {
        let general = if in_status && self.force_status { ConflictPolicy::Force } else { self.on_conflict };
        let mut policy = ConflictPolicy::Force;
        // What was there before anyone kept track may be a default, or ours.
        for rival in rivals.filter(|rival| *rival != self.manager && *rival != UNKNOWN_MANAGER) {
            if general == ConflictPolicy::Yield || any_glob_matches(self.yield_to, rival) {
                return ConflictPolicy::Yield;
            }
            if general == ConflictPolicy::Fail || self.is_peer(rival) {
                policy = ConflictPolicy::Fail;
            }
        }
        policy
    }
}
