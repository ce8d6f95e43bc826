//! Mends `managedFields` where the server cannot convert an object to the API version of an entry.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::entries::{entries, entries_patch};
use crate::{ApiStatus, Object};

/// How the server fails an apply over an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VersionFault {
    /// The CRD has lost the entry's version.
    Removed,
    /// The object has a field that the entry's version lacks, and no webhook converts it.
    Misfit,
}

impl VersionFault {
    pub fn of(refusal: &ApiStatus) -> Option<Self> {
        let says = |words| refusal.code == 500 && refusal.message.contains(words);
        if says("request to convert CR to an invalid group/version") {
            Some(Self::Removed)
        } else {
            (says("field not declared in schema") && !says("failed to create typed")).then_some(Self::Misfit)
        }
    }
}

/// The versions of the object's entries, other than the one that it was read in.
pub fn other_versions(live: &Value) -> BTreeSet<&str> {
    let versions = live.metadata()["managedFields"].items().iter().map(|entry| entry["apiVersion"].text());
    versions.filter(|version| live["apiVersion"] != *version).collect()
}

/// A merge patch that moves the entries of those versions to the object's. Each manager keeps its fields.
pub fn versions_patch(live: &Value, versions: &BTreeSet<&str>) -> Option<Value> {
    let mut entries = entries(live);
    for entry in entries.iter_mut().filter(|entry| versions.contains(entry.api_version)) {
        entry.api_version = live["apiVersion"].text();
    }
    entries_patch(live, entries)
}
