//! The rights that a Reconciler needs. `manifests` prints them, and the host checks them.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use trimtab_plan::{
    AdoptionPolicy, DeletionPolicy, DependentKind, ImmutablePolicy, KindInfo, OnUnmatch, Policy, stash,
};

use crate::{Endpoint, Spec};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    /// Empty for the whole cluster.
    pub namespace: String,
    pub group: String,
    /// With its subresource, as RBAC spells it.
    pub resource: String,
    /// Empty for every object.
    pub name: String,
    pub verb: String,
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { namespace, group, resource, name, verb } = self;
        let optional =
            |before: &str, text: &str| if text.is_empty() { String::new() } else { format!("{before}{text}") };
        write!(f, "{verb} {resource}{}{}{}", optional(" ", name), optional(" of ", group), optional(" in ", namespace))
    }
}

#[derive(Default)]
pub struct Rights(pub BTreeSet<Right>);

impl Rights {
    pub fn add(&mut self, namespace: &str, (group, resource): (&str, &str), name: &str, verbs: &[&str]) {
        let right = |verb: &str| Right {
            namespace: namespace.into(),
            group: group.into(),
            resource: resource.into(),
            name: name.into(),
            verb: verb.into(),
        };
        self.0.extend(verbs.iter().copied().map(right));
    }

    pub fn add_kind(
        &mut self,
        info: &KindInfo,
        namespaces: Option<BTreeSet<String>>,
        subresource: &str,
        verbs: &[&str],
    ) {
        for namespace in namespaces.filter(|_| info.namespaced).unwrap_or_else(|| [String::new()].into()) {
            self.add(&namespace, (&info.kind.group, &format!("{}{subresource}", info.plural)), "", verbs);
        }
    }

    /// For the election, and for the claims that keep a second host from writing.
    pub fn add_leases(&mut self, namespace: &str) {
        self.add(namespace, ("coordination.k8s.io", "leases"), "", &["get", "list", "create", "patch", "delete"]);
    }

    /// The rights of the identity that the Reconciler runs as. `references` is parallel to `spec.references`.
    pub fn to_reconcile(spec: &Spec, policy: &Policy, references: &[Option<Arc<KindInfo>>], finalizes: bool) -> Self {
        let (mut rights, parent) = (Self::default(), &policy.parent.info);
        let (mut prunes, mut pins) = (false, false);
        let mut holds_parents = finalizes || spec.resource.on_unmatch == OnUnmatch::Finalize;
        for (kind, info) in policy.dependents.iter().filter_map(|kind| Some((kind, kind.info.as_ref()?))) {
            let (namespaces, is_deleted) =
                (scope(spec, kind.options.namespaces.as_ref()), kind.deletion_policy != DeletionPolicy::Retain);
            let is_beyond_owner = parent.namespaced && (!info.namespaced || kind.options.namespaces.is_some());
            holds_parents |= (is_deleted && is_beyond_owner) || kind.options.shared;
            prunes |= kind.deletion_policy == DeletionPolicy::Delete && !spec.observe;
            let deletes = kind.deletion_policy == DeletionPolicy::Delete || (is_deleted && holds_parents);
            let verbs = ["list", "watch", "get", "create", "patch", "delete"];
            rights.add_kind(info, namespaces, "", &verbs[..if spec.observe { 2 } else { 5 + usize::from(deletes) }]);
            // The parent is held while an existing object gets its owner reference, and during a replacement.
            pins |= is_deleted && kind.options.adoption_policy != AdoptionPolicy::Never;
            if let Some((stash, namespaces)) = stash_place(spec, kind) {
                pins = true;
                rights.add_kind(&stash, namespaces, "", &["list", "watch", "create", "delete"]);
            }
        }
        for (entry, info) in
            spec.references.iter().zip(references).filter_map(|(entry, info)| Some((entry, info.as_ref()?)))
        {
            let verbs = &["list", "watch", "get"][..2 + usize::from(info.kind.is_secret())];
            rights.add_kind(info, scope(spec, entry.namespaces.as_ref()), "", verbs);
        }
        for (kind, info) in policy.references.iter().filter_map(|kind| Some((kind, kind.rules.info.as_ref()?))) {
            let namespaces = || scope(spec, kind.rules.options.namespaces.as_ref());
            if kind.is_writable() && !spec.observe {
                holds_parents = true;
                rights.add_kind(info, namespaces(), "", &["get", "patch"]);
            }
            if kind.evictable && !spec.observe {
                rights.add_kind(info, namespaces(), "", &["get"]);
                rights.add_kind(info, namespaces(), "/eviction", &["create"]);
            }
        }
        spec.endpoints().iter().for_each(|endpoint| rights.add_endpoint(spec, endpoint));
        let mut on_parents =
            |subresource, verbs: &[&str]| rights.add_kind(parent, scope(spec, None), subresource, verbs);
        on_parents("", &["list", "watch", "get"][..2 + usize::from(prunes)]);
        for (subresource, is_written) in [
            ("", holds_parents || pins || policy.parent.is_written(false)),
            ("/status", policy.parent.is_written(true)),
        ] {
            if is_written && !spec.observe {
                on_parents("", &["get"]);
                on_parents(subresource, &["patch"]);
            }
        }
        if policy.options.may_delete_parent == Some(true) && !spec.observe {
            on_parents("", &["delete"]);
        }
        let of_parents = if parent.namespaced { scope(spec, None) } else { Some(["default".into()].into()) };
        for namespace in of_parents.unwrap_or_else(|| [String::new()].into()) {
            rights.add(&namespace, ("", "events"), "", &["create"]);
        }
        rights
    }

    fn add_endpoint(&mut self, spec: &Spec, endpoint: &Endpoint) {
        if let Some(token) = &endpoint.auth.bearer_token {
            self.add(&token.namespace, ("", "secrets"), &token.name, &["get"]);
        }
        let has = |kind: &str| spec.resource.kind == kind || spec.dependents.iter().any(|entry| entry.kind == kind);
        let reaches_pods = endpoint.url.is_none();
        let needed: [(bool, (&str, &str), &[&str]); 6] = [
            (reaches_pods, ("", "pods"), &["get"]),
            // The owners between a pod and the parent's dependents.
            (reaches_pods && has("Deployment"), ("apps", "replicasets"), &["get"]),
            (reaches_pods && has("CronJob"), ("batch", "jobs"), &["get"]),
            (endpoint.services.is_some(), ("", "services"), &["get"]),
            (endpoint.services.is_some(), ("", "pods"), &["list"]),
            // A WebSocket starts as a GET, and newer servers also ask for `create`.
            (endpoint.commands.is_some(), ("", "pods/exec"), &["get", "create"]),
        ];
        let everywhere = || BTreeSet::from([String::new()]);
        let globs = spec.dependents.iter().map(|entry| entry.namespaces.as_ref()).chain([None]);
        for namespace in globs.flat_map(|globs| scope(spec, globs).unwrap_or_else(everywhere)) {
            for (_, resource, verbs) in needed.iter().filter(|(is_needed, ..)| *is_needed) {
                self.add(&namespace, *resource, "", verbs);
            }
        }
        if endpoint.auth.parent_secret.is_some() {
            for namespace in scope(spec, None).unwrap_or_else(everywhere) {
                self.add(&namespace, ("", "secrets"), "", &["get"]);
            }
        }
    }

    /// What that identity also needs where the server has `OwnerReferencesPermissionEnforcement`.
    ///
    /// Stashes and kept modules need nothing more: their references block no deletion, and the host may delete them.
    pub fn to_own(spec: &Spec, policy: &Policy) -> Self {
        let (mut rights, parent) = (Self::default(), &policy.parent.info);
        let written = policy.dependents.iter().filter(|_| !spec.observe);
        for (kind, info) in written.filter_map(|kind| Some((kind, kind.info.as_ref()?))) {
            // Changing an object's owner references takes the right to delete it. Retaining is such a change too.
            rights.add_kind(info, scope(spec, kind.options.namespaces.as_ref()), "", &["delete"]);
            if kind.deletion_policy != DeletionPolicy::Retain && (info.namespaced || !parent.namespaced) {
                // For `blockOwnerDeletion`.
                rights.add_kind(parent, scope(spec, None), "/finalizers", &["update"]);
            }
        }
        rights
    }

    /// What it also needs to follow `after` when a parent is deleted, and to tell the retention policy of a parent
    /// without conditions. No spec says whether either will happen, so the host does not report these as missing.
    pub fn to_hold(spec: &Spec, policy: &Policy) -> Self {
        let mut rights = Self::default();
        let deletes = policy.dependents.iter().any(|kind| kind.deletion_policy != DeletionPolicy::Retain);
        if (deletes || !policy.parent.holds_synced()) && !spec.observe {
            rights.add_kind(&policy.parent.info, scope(spec, None), "", &["get", "patch"]);
        }
        rights
    }

    /// The rights that the host's own identity needs for this Reconciler.
    pub fn to_host(spec: &Spec) -> Self {
        let mut rights = Self::default();
        for (_, location) in spec.plugin.locations() {
            if let Some(source) = &location.config_map {
                rights.add(&source.namespace, ("", "configmaps"), &source.name, &["get", "list", "watch"]);
            }
            for secret in &location.pull_secrets {
                rights.add(&secret.namespace, ("", "secrets"), &secret.name, &["get"]);
            }
        }
        if let Some(account) = &spec.service_account {
            rights.add(&account.namespace, ("", "serviceaccounts"), &account.name, &["impersonate"]);
        }
        rights
    }
}

/// The namespaces to watch, if they are plain names, which avoids cluster-wide rights. `None` means all.
pub fn scope(spec: &Spec, globs: Option<&Vec<String>>) -> Option<BTreeSet<String>> {
    let mut names = BTreeSet::from_iter(globs.into_iter().flatten().cloned());
    if globs.is_none() || names.remove(trimtab_plan::OWN_NAMESPACE) {
        names.extend(spec.resource.namespaces.clone()?);
    }
    (!names.iter().any(|name| name.contains(['*', '?']))).then_some(names)
}

/// The kind and the namespaces of the stashes for a kind of dependent, if it is ever replaced.
pub fn stash_place(spec: &Spec, kind: &DependentKind) -> Option<(KindInfo, Option<BTreeSet<String>>)> {
    let info =
        kind.info.as_ref().filter(|_| kind.options.on_immutable == ImmutablePolicy::Recreate && !spec.observe)?;
    Some((stash::kind_for(&kind.kind), scope(spec, kind.options.namespaces.as_ref().filter(|_| info.namespaced))))
}
