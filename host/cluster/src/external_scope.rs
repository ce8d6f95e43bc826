//! Where parents may have claims on resources outside the cluster.

use std::collections::BTreeSet;

#[derive(Clone, Debug)]
pub struct ExternalScope {
    pub reconciler: String,
    pub api_version: String,
    pub kind: String,
    /// `None` means all.
    pub namespaces: Option<BTreeSet<String>>,
    /// The service account that reads them, if it is not the host's own.
    pub user: Option<String>,
    /// The scheme, host and port of each service that has their resources.
    pub origins: BTreeSet<String>,
}
