//! All that a Whitebox configuration needs to run in a cluster.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_cluster::{COMMON_NAMESPACE, Discovery};
use trimtab_plan::{GroupKind, KindInfo};
use trimtab_spec::Rights;

use super::installation::{Installation, object};
use super::rbac::{Through, grant};
use super::retention_policy;
use super::webhooks::{Address, Hook, certificate, rule, service};
use super::workload::{self, METRICS_PORT, Mount, Workload};
use crate::whitebox::{Config, Purpose, Server};

/// Namespaced kinds with no schema, as Whitebox's handlers expect them.
pub fn crds(config: &Config, is_defined: impl Fn(&GroupKind) -> bool) -> Vec<Value> {
    let mut versions = BTreeMap::<GroupKind, Vec<&str>>::new();
    for (api_version, kind) in &config.kinds {
        let (kind, version) = (GroupKind::new(api_version, kind), api_version.rsplit('/').next().unwrap_or_default());
        if kind.group.contains('.') && !kind.group.ends_with(".k8s.io") && !is_defined(&kind) {
            let known = versions.entry(kind).or_default();
            known.extend(Some(version).filter(|version| !known.contains(version)));
        }
    }
    let crd = |(GroupKind { group, kind }, versions): (GroupKind, Vec<&str>)| {
        let (plural, schema) = (
            trimtab_cluster::guess_plural(&kind),
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
        );
        let version = |name: &&str| {
            json!({
                "name": name, "served": true, "storage": *name == versions[0],
                "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
            })
        };
        let spec = json!({
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": Value::from_iter(versions.iter().map(version)),
        });
        object(
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
            "",
            &format!("{plural}.{group}"),
            json!({"spec": spec}),
        )
    };
    versions.into_iter().map(crd).collect()
}

/// `rights` are those of its Reconcilers.
pub async fn host(
    config: &Config,
    host: &Installation,
    image: &str,
    address: &Address,
    mut rights: Rights,
    discovery: &Discovery,
) -> Result<Vec<Value>> {
    let mut hooks = Vec::new();
    for hook in &config.hooks {
        let info = discovery.kind_if_served(&hook.api_version, &hook.kind).await?;
        let info: &KindInfo = &*info.with_context(|| format!("{} is not served in {}", hook.kind, hook.api_version))?;
        match hook.purpose {
            Purpose::Inject { .. } => {
                rights.add_kind(info, hook.namespaces.clone().map(FromIterator::from_iter), "", &["create"])
            }
            _ => hooks.push(
                Hook {
                    mutates: hook.purpose == Purpose::Mutate,
                    path: hook.path(),
                    rules: vec![rule(info)],
                    namespaces: hook.namespaces.clone(),
                    rest: json!({"timeoutSeconds": 30}),
                }
                .sparing(host),
            ),
        }
    }
    let is_confined = rights.0.iter().all(|right| !right.namespace.is_empty());
    rights.add_leases(if is_confined { &host.namespace } else { COMMON_NAMESPACE });
    // Confined hosts meet in the namespaces of their parents.
    let watched = config.reconcilers.iter().flat_map(|one| one.spec.resource.namespaces.iter().flatten());
    watched.filter(|_| is_confined).for_each(|namespace| rights.add_leases(namespace));
    let mut objects = vec![host.service_account()];
    objects.extend(grant(host, &host.name, &rights, Through::Binding));
    objects.extend(retention_policy(host));
    let server = config.server.as_ref();
    objects.extend(server.iter().flat_map(|_| certificate(host).into_iter().chain([service(host)])));
    let mut deployment = workload::deployment(
        host,
        Workload {
            image,
            arguments: vec![
                "run".into(),
                "-c".into(),
                config.path.display().to_string(),
                "--skip-retention-policy".into(),
            ],
            metrics_port: METRICS_PORT + u16::from(server.is_some_and(|server| server.port == METRICS_PORT)),
            webhooks: server.map(|server| anyhow::Ok((server.port, mounts(server)?))).transpose()?,
        },
    );
    // Handlers written for Whitebox do not expect a second host.
    json_patch::merge(&mut deployment, &json!({"spec": {"replicas": 1, "strategy": {"type": "Recreate"}}}));
    objects.push(deployment);
    objects.extend(address.configurations(&host.name, &hooks));
    Ok(objects)
}

fn mounts(server: &Server) -> Result<Vec<Mount>> {
    let mut folders = BTreeMap::<String, Vec<_>>::new();
    for (key, file) in [("tls.crt", &server.cert_file), ("tls.key", &server.key_file)] {
        let place =
            file.parent().filter(|folder| folder.is_absolute() && *folder != Path::new("/")).zip(file.file_name());
        let (folder, name) = place.with_context(|| {
            format!(
                "webhook.tls: a Secret can be mounted at a path such as /etc/tls/{key}, but not at {}",
                file.display()
            )
        })?;
        folders.entry(folder.display().to_string()).or_default().push((key, name.display().to_string()));
    }
    Ok(folders.into_iter().map(|(folder, files)| Mount(folder, files)).collect())
}
