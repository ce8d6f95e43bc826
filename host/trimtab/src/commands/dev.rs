//! `trimtab dev`: runs a project on a cluster, and follows each save.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::time::sleep;
use tracing::{error, info};
use trimtab_cluster::{Api, Claims, Cluster, Connection, Leases, Url, WriteRequest};
use trimtab_plan::{Object, ObjectId};
use trimtab_plugins::{Loader, Origin};
use trimtab_spec::{Gates, read_objects};

use super::local_cluster::LocalCluster;
use super::retention_policy::RetentionPolicy;
use super::signals::StopSignals;
use crate::project::{Project, RECONCILER, Saved, written_files};
use crate::supervisor::{Files, Options, Supervisor};

const POLL: Duration = Duration::from_millis(200);
/// How many times to poll for a new kind to be served.
const KIND_PATIENCE: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    /// The project
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// For samples that name none [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// If the local cluster's programs are missing, get them from conda-forge with micromamba, mamba or conda
    #[arg(long)]
    fetch: bool,
    #[command(flatten)]
    retention_policy: RetentionPolicy,
    // Without any of these flags, `dev` starts a local cluster and ignores KUBECONFIG.
    #[command(flatten)]
    connection: Connection,
}

/// What outlasts a signal, so that the host can stop while its cluster still runs.
#[derive(Default)]
struct Running {
    supervisor: Option<Arc<Supervisor>>,
    local: Option<LocalCluster>,
    lock: Option<fs::File>,
}

pub async fn dev(arguments: Arguments, gates: Gates, summarizes: bool) -> Result<()> {
    let mut signals = StopSignals::listen()?;
    let (options, mut running) = (Options { developing: true, summarizes, ..Options::new(gates) }, Running::default());
    let result = tokio::select! {
        ended = develop(arguments, options, &mut running) => ended,
        () = signals.next() => Ok(()),
    };
    if let Some(supervisor) = &running.supervisor {
        supervisor.stop(signals.next()).await;
    }
    result
}

async fn develop(
    Arguments { folder, namespace, fetch, retention_policy, mut connection }: Arguments,
    options: Options,
    running: &mut Running,
) -> Result<()> {
    let project = Project::open(&folder)?;
    project.module()?;
    let lock = running.lock.insert(fs::File::create(project.workshop()?.join("dev.lock"))?);
    lock.try_lock()
        .ok()
        .with_context(|| format!("`trimtab dev` is running in {} already", project.folder.display()))?;
    let is_named = connection.kubeconfig.is_some() || connection.context.is_some() || connection.server.is_some();
    let local = if is_named { None } else { Some(LocalCluster::start(&project, fetch).await?) };
    connection.kubeconfig = local.as_ref().map(|local| local.kubeconfig()).or(connection.kubeconfig);
    let cluster = Cluster::new(Api::connect(&connection).await?);
    retention_policy.ensure(&cluster.api);
    let namespace = namespace.unwrap_or_else(|| cluster.api.default_namespace().into());
    let samples = Samples { project: &project, cluster: &cluster, namespace };

    let mut saved = Saved::of(&project)?;
    samples.apply().await;
    running.local = local.map(LocalCluster::open).transpose()?;
    let mut is_built = build(&project).await;

    let leases = Leases::new(&cluster.api, Leases::DEFAULT_DURATION)?;
    let claims = Claims::start(leases, &cluster, cluster.api.default_namespace());
    let supervisor = Supervisor::new(cluster.clone(), claims, Loader::new(cluster.clone(), Origin::File)?, options);
    running.supervisor = Some(supervisor.clone());
    let run = async {
        // If there is no module yet, wait for the first successful build.
        while project.module().is_ok_and(|module| !module.exists()) {
            sleep(POLL).await;
        }
        Files::read(&[project.folder.join(RECONCILER)], None)?.run(&supervisor).await
    };
    let follow = async {
        loop {
            let now = saved.next(&project).await?;
            if now.manifests != saved.manifests {
                project.generate_types().unwrap_or_else(|error| error!("{error:#}"));
                samples.apply().await;
            }
            if now.sources != saved.sources || !is_built || project.module().is_ok_and(|module| !module.exists()) {
                is_built = build(&project).await;
            }
            saved = now;
        }
    };
    tokio::select! {
        ended = run => ended,
        ended = follow => ended,
    }
}

async fn build(project: &Project) -> bool {
    info!("building");
    let (started, built) = (Instant::now(), project.build().await);
    match &built {
        Ok(_) => info!("built in {:.1}s", started.elapsed().as_secs_f32()),
        Err(error) if project.module().is_ok_and(|module| module.exists()) => {
            error!("{error:#}; the last good plugin runs on")
        }
        Err(error) => error!("{error:#}; waiting for a change"),
    }
    built.is_ok()
}

struct Samples<'s> {
    project: &'s Project,
    cluster: &'s Arc<Cluster>,
    namespace: String,
}

impl Samples<'_> {
    async fn apply(&self) {
        for file in
            written_files(&self.project.folder).into_iter().flatten().filter(|file| self.project.is_sample(file))
        {
            let apply_all = async {
                for object in read_objects(std::slice::from_ref(&file))? {
                    self.apply_one(&object)
                        .await
                        .with_context(|| format!("{}: {}", file.display(), ObjectId::of(&object)))?;
                }
                info!("applied {}", file.strip_prefix(&self.project.folder)?.display());
                anyhow::Ok(())
            };
            apply_all.await.unwrap_or_else(|error| error!("{error:#}"));
        }
    }

    async fn apply_one(&self, object: &Value) -> Result<()> {
        let mut polls = 0..KIND_PATIENCE;
        let info = loop {
            match self.cluster.discovery.kind_if_served(object["apiVersion"].text(), object["kind"].text()).await? {
                None if polls.next().is_some() => sleep(POLL).await,
                found => break found.context("the cluster does not serve its kind")?,
            }
        };
        let namespace = object.metadata()["namespace"].as_str().unwrap_or(&self.namespace);
        let url = Url::object(&info, if info.namespaced { namespace } else { "" }, object.metadata()["name"].text());
        let mut polls = 0..KIND_PATIENCE / 10;
        loop {
            match self
                .cluster
                .api
                .write(url.clone(), "trimtab-dev", WriteRequest::Apply { body: object, force: true })
                .await
            {
                // The server takes a moment to use a CRD that was just saved.
                Err(_) if !info.kind.is_built_in() && polls.next().is_some() => sleep(POLL).await,
                written => return Ok(written.map(drop)?),
            }
        }
    }
}
