//! Works out the objects that install a package. It writes nothing.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use trimtab_cluster::{Api, Cluster, Snapshot};
use trimtab_plan::{Object, text};
use trimtab_plugins::{Loader, Module};
use trimtab_sandbox::Export;
use trimtab_spec::{OciReference, Reconciler};

use super::crds::defines;
use super::objects::{NO_HOST, Part, find, installed, url};
use super::{Mode, Options};
use crate::commands::hosts::hosts;
use crate::manifests::Installation;
use crate::manifests::reconciler::Site;
use crate::manifests::webhooks::Address;
use crate::package::{CRD, Contents, Mark, Package, Settings, keep_edits, manager};

pub struct Plan {
    pub name: String,
    pub reference: OciReference,
    pub host: Installation,
    /// In the order in which they are applied.
    pub objects: Vec<Value>,
    /// What the package has in the cluster now.
    pub installed: Vec<Value>,
    pub reconcilers: Vec<(Reconciler, Module)>,
    /// The fields in which a user's edit stays.
    pub edits: Vec<String>,
    pub kinds: Snapshot,
}

impl Plan {
    pub async fn new(
        cluster: &Arc<Cluster>,
        loader: &Loader,
        Package { reference, contents, .. }: &Package,
        given: Settings,
        (mode, options): (Mode, &Options),
    ) -> Result<Self> {
        let name =
            &if mode == Mode::Upgrade { installed_name(&cluster.api, contents).await? } else { contents.name().into() };
        given.check_endpoints(contents)?;
        let installed = installed(&cluster.api, name).await?;
        check_mode(mode, name, reference, &installed, options)?;
        let earlier = installed.iter().find_map(|object| Mark::of(object)?.1.settings).unwrap_or_default();
        let (host, address) = choose_host(&cluster.api, earlier.host.clone(), options).await?;
        let mut settings = given.clone().over(earlier);
        settings.host = Some(host.clone());

        let (mut objects, mut reconcilers, mut edits) = (contents.crds.clone(), Vec::new(), Vec::new());
        for mut object in contents.reconcilers.iter().cloned() {
            settings.apply_to(&mut object, reference);
            if let Some(live) = find(&installed, &object).filter(|live| is_applied_by(live, name)) {
                let kept = keep_edits(&mut object, live, &manager(name));
                given.apply_to(&mut object, reference);
                let overridden = keep_edits(&mut object.clone(), live, &manager(name));
                let kept = kept.into_iter().filter(|path| !overridden.contains(path));
                edits.extend(kept.map(|path| format!("{path} of {}", live.metadata()["name"].text())));
            }
            let named = format!("Reconciler {}", object.metadata()["name"].text());
            let reconciler = Reconciler::from_object(&object, &object["spec"]).context(named)?;
            let module = load(loader, &reconciler).await?;
            let has_hooks =
                [Export::Mutator, Export::Validator, Export::Converter].into_iter().any(|hook| module.exports(hook));
            ensure!(
                address.is_some() || !has_hooks,
                "{name} has hooks, and the host serves none; give `install --host` --webhooks, or its chart webhooks: true"
            );
            let kind = reconciler.spec.resource.group_kind();
            let has_crd = contents.crds.iter().any(|crd| defines(crd, &kind));
            ensure!(has_crd || !module.exports(Export::Converter), "{name} converts {kind}, and lacks its CRD");
            objects.push(object);
            reconcilers.push((reconciler, module));
        }

        let wanted = Vec::from_iter(reconcilers.iter().flat_map(|(reconciler, _)| reconciler.spec.kinds()));
        let defined = [contents.crds.clone(), outlines(cluster, &wanted).await?].concat();
        let offline = Cluster::new(Api::offline(Snapshot::new(defined.clone(), &wanted)?));
        let site = Site {
            cluster: &offline,
            host: &host,
            address: address.as_ref(),
            crds: &contents.crds,
            grants: &settings.grants,
        };
        for (reconciler, module) in &reconcilers {
            for needed in site.objects_for(reconciler, Some(module)).await? {
                // A CRD comes back with its conversion.
                objects.retain(|object| find(std::slice::from_ref(&needed), object).is_none());
                objects.push(needed);
            }
        }
        objects.sort_by_key(Part::of);
        objects.iter_mut().for_each(|object| Mark::put(object, name, &settings));
        let (name, reference, kinds) = (name.into(), reference.clone(), Snapshot::new(defined, &[])?);
        Ok(Self { name, reference, host, objects, installed, reconcilers, edits, kinds })
    }

    /// What is installed, and not in this version.
    pub fn dropped(&self, part: Part) -> impl Iterator<Item = &Value> {
        part.among(&self.installed).filter(|live| find(&self.objects, live).is_none())
    }
}

/// A package keeps its name when its first Reconciler changes.
async fn installed_name(api: &Api, contents: &Contents) -> Result<String> {
    for reconciler in &contents.reconcilers {
        if let Some((name, _)) = api.get::<Value>(&url(reconciler)).await?.as_ref().and_then(Mark::of) {
            return Ok(name.into());
        }
    }
    Ok(contents.name().into())
}

/// Otherwise Flux or a restore has made it, and every field would pass for an edit.
pub fn is_applied_by(live: &Value, package: &str) -> bool {
    live.metadata()["managedFields"].items().iter().any(|entry| entry["manager"] == manager(package))
}

fn check_mode(mode: Mode, name: &str, wanted: &OciReference, installed: &[Value], options: &Options) -> Result<()> {
    let present = Part::Reconciler.among(installed).next().map(|one| one["spec"]["plugin"]["oci"].text());
    match (mode, present) {
        (Mode::Upgrade, None) => bail!("no package named {name} is installed; `trimtab install` does that"),
        (Mode::Install, Some(present)) if !present.ends_with(wanted.version()) && options.output.is_none() => {
            bail!("{name} is installed from {present}; `trimtab upgrade` changes its version")
        }
        _ => Ok(()),
    }
}

async fn choose_host(
    api: &Api,
    earlier: Option<Installation>,
    options: &Options,
) -> Result<(Installation, Option<Address>)> {
    let mut found = hosts(api).await.context("cannot look for the host")?;
    let namespace = options.host_namespace.clone().or(earlier.as_ref().map(|host| host.namespace.clone()));
    let name = options.host_name.clone().or(earlier.map(|host| host.name));
    found.retain(|host, _| {
        namespace.as_ref().is_none_or(|wanted| *wanted == host.namespace)
            && name.as_ref().is_none_or(|wanted| *wanted == host.name)
    });
    let shown = text::first_few(found.keys().map(|host| format!("{}/{}", host.namespace, host.name)), ", ");
    ensure!(found.len() <= 1, "there are the hosts {shown}; choose with --host-namespace and --host-name");
    // One that runs outside the cluster has to be named.
    let named = namespace.map(|namespace| (Installation { name: name.unwrap_or("trimtab".into()), namespace }, None));
    found.pop_first().or(named).context(NO_HOST)
}

/// Checks the signature and each digest, as the host will, but with the user's own login to the registry.
async fn load(loader: &Loader, reconciler: &Reconciler) -> Result<Module> {
    let mut plugin = reconciler.spec.plugin.clone();
    plugin.pull_secrets.clear();
    plugin.assets.values_mut().for_each(|asset| asset.pull_secrets.clear());
    Ok(loader.offered(&plugin).await?.1)
}

/// Stand-ins for CRDs, with the plural and scope of those kinds that the cluster serves.
async fn outlines(cluster: &Cluster, wanted: &[(&str, &str)]) -> Result<Vec<Value>> {
    let mut outlines = Vec::new();
    for (api_version, kind) in wanted {
        let Some(info) = cluster.discovery.kind_if_served(api_version, kind).await? else { continue };
        let subresources = json!({"status": info.status_subresource.then(|| json!({}))});
        outlines.push(json!({"kind": CRD, "spec": {
            "group": info.kind.group, "scope": if info.namespaced { "Namespaced" } else { "Cluster" },
            "names": {"kind": kind, "plural": info.plural},
            "versions": [{"name": api_version.rsplit('/').next(), "subresources": subresources}],
        }}));
    }
    Ok(outlines)
}
