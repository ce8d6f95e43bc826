//! Records the warnings in the API server's responses, and the resources that it has denied access to.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use http::HeaderMap;
use parking_lot::Mutex;
use trimtab_plan::{ApiStatus, text};

/// How many warnings, and how many denials, are kept. Further ones are dropped.
const MAX_REMEMBERED: usize = 256;

#[derive(Default)]
pub struct Notices {
    warnings: Mutex<HashSet<String>>,
    denials: Mutex<HashMap<String, Instant>>,
    guards_owners: AtomicBool,
}

impl Notices {
    /// Logs each warning once.
    pub(crate) fn warn(&self, path: &str, headers: &HeaderMap) {
        for header in headers.get_all(http::header::WARNING) {
            let header = String::from_utf8_lossy(header.as_bytes());
            let quoted = header.split_once('"').map_or(&*header, |(_, rest)| rest.strip_suffix('"').unwrap_or(rest));
            // A webhook's warning may quote the object.
            let warning = if path.contains("/secrets") {
                "(hidden, since it is about a Secret)".into()
            } else {
                text::line(&quoted.replace("\\\"", "\""), 1024)
            };
            let mut known = self.warnings.lock();
            if known.len() < MAX_REMEMBERED && known.insert(warning.clone()) {
                tracing::warn!("the API server warns: {warning}");
            }
        }
    }

    pub fn refused(&self, status: &ApiStatus) {
        let says = |words: &str| status.code == 403 && status.message.contains(words);
        if says("cannot set an ownerRef on") || says("cannot set blockOwnerDeletion if") {
            self.guards_owners.store(true, Ordering::Relaxed);
        }
        let resource = status.message.split_once(" resource \"").and_then(|(_, rest)| rest.split('"').next());
        let mut denials = self.denials.lock();
        if let Some(resource) = resource.filter(|resource| {
            status.code == 403 && (denials.len() < MAX_REMEMBERED || denials.contains_key(*resource))
        }) {
            denials.insert(resource.into(), Instant::now());
        }
    }

    /// Whether the server has refused an owner reference for want of a right, which it does not name.
    pub fn guards_owners(&self) -> bool {
        self.guards_owners.load(Ordering::Relaxed)
    }

    /// `resource` is spelt as in RBAC.
    pub fn has_denied(&self, resource: &str, since: Instant) -> bool {
        self.denials.lock().get(resource).is_some_and(|at| *at > since)
    }
}
