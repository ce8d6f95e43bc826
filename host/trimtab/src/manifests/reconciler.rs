//! What a Reconciler needs besides its host: its RBAC, and its webhooks.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_cluster::{Cluster, Url};
use trimtab_controller::{Plugin, bind_policy};
use trimtab_plan::Object;
use trimtab_plugins::Module;
use trimtab_sandbox::Export;
use trimtab_spec::{Reconciler, Rights};

use super::grants::{is_rbac, to_grant};
use super::installation::Installation;
use super::rbac::{Through, grant};
use super::webhooks::{Address, Hook, rule};
use crate::server::authority::Target;
use crate::server::webhooks::plugin_path;

/// Where Reconcilers are to run.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub cluster: &'a Cluster,
    pub host: &'a Installation,
    /// Absent if the host serves no webhooks.
    pub address: Option<&'a Address>,
    pub crds: &'a [Value],
    /// Like the roles and bindings that the plugins make.
    pub grants: &'a [Value],
}

impl Site<'_> {
    /// A module that is not known is taken to have `finalize`, and no other hook.
    pub async fn objects_for(self, reconciler: &Reconciler, module: Option<&Module>) -> Result<Vec<Value>> {
        let Self { cluster, host, address, crds, grants } = self;
        let (name, spec, mut objects) = (reconciler.name(), &reconciler.spec, Vec::new());
        let finalizes = module.is_none_or(|module| module.abilities().finalizes);
        let (mut rights, rules) = needs(cluster, reconciler, finalizes, grants).await?;
        let role = format!("{}:{}:{name}", host.namespace, host.name);
        if let Some(account) = &spec.service_account {
            let account = Installation { name: account.name.clone(), namespace: account.namespace.clone() };
            objects.extend(grant(&account, &format!("{role}:account"), &std::mem::take(&mut rights), Through::Binding));
        }
        rights.0.extend(Rights::to_host(spec).0);
        objects.extend(grant(host, &role, &rights, Through::Aggregation));

        let exported = [(Export::Mutator, "mutate"), (Export::Validator, "validate")].into_iter();
        let exported = exported.filter(|(export, _)| module.is_some_and(|module| module.exports(*export)));
        let hook = |(export, verb)| Hook {
            mutates: export == Export::Mutator,
            path: plugin_path(name, verb),
            rules: rules[..1].to_vec(),
            namespaces: spec.resource.namespaces.clone(),
            rest: json!({"objectSelector": spec.resource.selector}),
        };
        let mut hooks: Vec<_> = exported.map(hook).map(|hook| hook.sparing(host)).collect();
        let converts = module.is_some_and(|module| module.exports(Export::Converter));
        let Some(address) = address else {
            if converts || !hooks.is_empty() {
                let kind = if converts { "a conversion hook" } else { "admission hooks" };
                tracing::warn!(reconciler = name, "its plugin has {kind}, which only --webhooks puts to use");
            }
            return Ok(objects);
        };
        hooks.push(Hook::check_paths(rules));
        let mut wired = address.configurations(&format!("{}.{name}", host.name), &hooks);
        if converts {
            let crd = parents_crd(cluster, reconciler, crds).await?;
            wired.push(address.converting(&crd, &plugin_path(name, "convert")));
        }
        // The rights come first, so that the host can fill in each object as it appears.
        objects.extend(address.rights(&format!("{role}:webhooks"), &wired, false));
        objects.extend(wired);
        Ok(objects)
    }
}

/// From the files, or else from the cluster.
async fn parents_crd(cluster: &Cluster, reconciler: &Reconciler, given: &[Value]) -> Result<Value> {
    let (resource, kind) = (&reconciler.spec.resource, reconciler.spec.resource.group_kind());
    let defines = |crd: &&Value| crd["spec"]["group"] == kind.group && crd["spec"]["names"]["kind"] == kind.kind;
    let mut found = given.iter().find(defines).cloned();
    if !cluster.api.is_offline()
        && let Some(info) = cluster.discovery.kind_if_served(&resource.api_version, &resource.kind).await?
    {
        found =
            cluster.api.get(&Url::object(&Target::Crd.info(), "", &format!("{}.{}", info.plural, kind.group))).await?;
    }
    found.filter(|crd| crd.metadata()["name"].is_string()).with_context(|| {
        format!(
            "Reconciler {}: its plugin converts {kind}, so give that CRD with --crd or --discover",
            reconciler.name()
        )
    })
}

/// The Reconciler's RBAC rights, and the webhook rules for its parents and for its dependents.
pub async fn needs(
    cluster: &Cluster,
    reconciler: &Reconciler,
    finalizes: bool,
    grants: &[Value],
) -> Result<(Rights, Vec<Value>)> {
    let (spec, named) = (&reconciler.spec, || format!("Reconciler {}", reconciler.name()));
    let policy = bind_policy(reconciler, &cluster.discovery, false).await.with_context(named)?;
    let infos = cluster.discovery.kinds(&spec.kinds()).await?;
    if let Some(((api_version, kind), _)) = spec.kinds().iter().zip(&infos).find(|(_, info)| info.is_none()) {
        return Err(anyhow::anyhow!("{kind} is not served in {api_version}")).with_context(named);
    }
    let (written, references) = infos.split_at(1 + spec.dependents.len());
    let mut rights = to_grant(spec, &policy, grants);
    if rights.0.is_empty() && !spec.observe && policy.dependents.iter().any(|entry| is_rbac(&entry.kind)) {
        tracing::warn!(
            reconciler = reconciler.name(),
            "it makes roles or bindings, which takes the rights that they grant, or `bind` on the role; \
             to have those printed, give examples with --grants"
        );
    }
    rights.0.extend(Rights::to_reconcile(spec, &policy, references, finalizes).0);
    rights.0.extend(Rights::to_own(spec, &policy).0);
    rights.0.extend(Rights::to_hold(spec, &policy).0);
    Ok((rights, written.iter().flatten().map(|info| rule(info)).collect()))
}
