//! `trimtab manifests`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trimtab_cluster::{Api, Cluster, Connection, Snapshot};
use trimtab_plan::GroupKind;
use trimtab_plugins::{Loader, Origin};
use trimtab_spec::{Gates, Rights, crd, is_dns_label, read_objects};

use super::output::{Format, print};
use crate::manifests::reconciler::{Site, needs};
use crate::manifests::retention::{SHARED_POLICY, named_retention_policy};
use crate::manifests::webhooks::{Address, Authority};
use crate::manifests::{Installation, install, retention_policy, whitebox};
use crate::supervisor::Files;
use crate::whitebox::Config;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print what these Reconcilers need: their RBAC, and with --webhooks their webhooks; - is stdin
    #[arg(short, long = "filename", value_name = "FILE", group = "subject")]
    files: Vec<PathBuf>,
    /// Print all that a Whitebox configuration needs to run in the cluster
    #[arg(short, long, value_name = "FILE", group = "subject", requires = "image")]
    config: Option<PathBuf>,
    /// Print all that a host needs to run in the cluster, as the Helm chart makes it
    #[arg(long, group = "subject", requires = "image", conflicts_with = "webhook_url")]
    install: bool,
    /// The name of the host's Deployment, service account and Service
    #[arg(long, default_value = "trimtab")]
    name: String,
    /// The host's namespace [default: trimtab-system; with -c, default]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The host's image
    #[arg(long)]
    image: Option<String>,
    /// CRDs, for the scope and plural of their kinds, which are otherwise guessed, and to wire up a conversion
    #[arg(long = "crd", value_name = "FILE")]
    crds: Vec<PathBuf>,
    /// Ask the cluster for those instead
    #[arg(long, conflicts_with = "crds")]
    discover: bool,
    /// Roles and bindings like those that the plugin makes. Also print the rights that it takes to make them
    #[arg(long, value_name = "FILE", requires = "subject", conflicts_with = "install")]
    grants: Vec<PathBuf>,
    /// Also print webhook configurations for the host's Service
    #[arg(long)]
    webhooks: bool,
    /// Leave the certificate to cert-manager, in place of the host's own authority
    #[arg(long, requires = "webhooks", conflicts_with = "webhook_url")]
    cert_manager: bool,
    /// Also print webhook configurations for a host at this address
    #[arg(long, value_name = "URL")]
    webhook_url: Option<String>,
    /// The authority of that host's certificate, in PEM [default: the host's own, which it fills in]
    #[arg(long, value_name = "FILE", requires = "webhook_url")]
    webhook_ca: Option<PathBuf>,
    /// The format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

pub async fn manifests(arguments: Arguments, gates: &Gates) -> Result<()> {
    let default_namespace = if arguments.config.is_some() { "default" } else { "trimtab-system" };
    let host = Installation {
        name: arguments.name.clone(),
        namespace: arguments.namespace.clone().unwrap_or(default_namespace.into()),
    };
    for (flag, name) in [("--name", &host.name), ("--namespace", &host.namespace)] {
        ensure!(is_dns_label(name), "{flag} must be at most 63 lower-case letters, digits and dashes");
    }
    // A Whitebox configuration names the files of its certificate.
    let authority = match (&arguments.webhook_ca, arguments.config.is_some()) {
        (Some(file), _) => Authority::Given(trimtab_plugins::pem::read(file)?),
        (None, true) if arguments.webhook_url.is_some() => Authority::Public,
        (None, has_files) if has_files || arguments.cert_manager => Authority::CertManager,
        _ => Authority::Host,
    };
    let address = Address { host: host.clone(), url: arguments.webhook_url.clone(), authority };
    let hooked = (arguments.webhooks || arguments.webhook_url.is_some()).then_some(&address);
    let objects = if let Some(path) = &arguments.config {
        arguments.for_whitebox(&Config::read(path)?, &host, &address).await?
    } else if arguments.install {
        install(&host, arguments.image.as_deref().unwrap_or_default(), &gates.to_string(), hooked)
    } else if !arguments.files.is_empty() {
        arguments.for_reconcilers(&host, hooked).await?
    } else {
        let checks = hooked.into_iter().flat_map(Address::own_webhook);
        [crd()].into_iter().chain(retention_policy(&host)).chain(checks).collect()
    };
    print(&arguments.output.render_objects(&objects)?)
}

impl Arguments {
    /// The kinds that the cluster or the files define.
    async fn defined(&self) -> Result<(Vec<Value>, Option<Arc<Cluster>>)> {
        let cluster = if self.discover { Some(Cluster::new(Api::connect(&self.connection).await?)) } else { None };
        Ok((read_objects(&self.crds)?, cluster))
    }

    async fn for_whitebox(&self, config: &Config, host: &Installation, address: &Address) -> Result<Vec<Value>> {
        let (mut definitions, cluster) = self.defined().await?;
        let served = match &cluster {
            Some(cluster) => cluster.discovery.served().await?,
            None => Arc::default(),
        };
        for info in served.iter().filter(|info| !info.kind.is_built_in()) {
            let versions = config.kinds.iter().map(|(api_version, _)| api_version).chain([&info.api_version]);
            let version =
                |api_version: &String| json!({"name": api_version.rsplit('/').next(), "subresources": {"status": {}}});
            definitions.push(json!({"kind": "CustomResourceDefinition", "spec": {
                "group": info.kind.group, "scope": if info.namespaced { "Namespaced" } else { "Cluster" },
                "names": {"kind": info.kind.kind, "plural": info.plural}, "versions": Value::from_iter(versions.map(version)),
            }}));
        }
        let defines = |crd: &Value, kind: &GroupKind| {
            crd["spec"]["group"] == kind.group && crd["spec"]["names"]["kind"] == kind.kind
        };
        let crds = whitebox::crds(config, |kind| definitions.iter().any(|crd| defines(crd, kind)));
        let mut wanted: Vec<_> = config.reconcilers.iter().flat_map(|reconciler| reconciler.spec.kinds()).collect();
        wanted.extend(config.kinds.iter().map(|(api_version, kind)| (api_version.as_str(), kind.as_str())));
        let cluster = Cluster::new(Api::offline(Snapshot::new(definitions, &wanted)?));
        let (mut rights, grants) = (Rights::default(), read_objects(&self.grants)?);
        for reconciler in &config.reconcilers {
            rights.0.extend(needs(&cluster, reconciler, true, &grants).await?.0.0);
        }
        let image = self.image.as_deref().unwrap_or_default();
        Ok([crds, whitebox::host(config, host, image, address, rights, &cluster.discovery).await?].concat())
    }

    async fn for_reconcilers(&self, host: &Installation, address: Option<&Address>) -> Result<Vec<Value>> {
        let reconcilers = Files::read(&self.files, None)?.reconcilers();
        let wanted: Vec<_> = reconcilers.iter().flat_map(|reconciler| reconciler.spec.kinds()).collect();
        let (crds, cluster) = self.defined().await?;
        let cluster = match cluster {
            Some(cluster) => cluster,
            None => Cluster::new(Api::offline(Snapshot::new(crds.clone(), &wanted)?)),
        };
        let loader = Loader::new(cluster.clone(), Origin::File)?;
        let (mut objects, grants) = (Vec::new(), read_objects(&self.grants)?);
        let site = Site { cluster: &cluster, host, address, crds: &crds, grants: &grants };
        for reconciler in &reconcilers {
            let (name, spec) = (reconciler.name(), &reconciler.spec);
            let unknown = |error: &_| {
                tracing::warn!(
                    reconciler = name,
                    "{error:#}; it is taken to have finalize, and no admission or conversion hook"
                )
            };
            let module = loader.offered(&spec.plugin).await.inspect_err(unknown).ok().map(|(_, module)| module);
            objects.extend(site.objects_for(reconciler, module.as_ref()).await?);
        }
        // Whoever applies Roles alone may have no right to more.
        if objects.iter().any(|object| object["kind"] == "ClusterRole") {
            objects.extend(named_retention_policy(SHARED_POLICY));
        }
        Ok(objects)
    }
}
