//! `trimtab diff`: what these Reconcilers would change across all live parents.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, stream};
use serde_json::Value;
use trimtab_cluster::{Api, Cluster, Connection};
use trimtab_controller::{BoundSpec, Intent, Plugin, SkipFinalize, dry_run};
use trimtab_plan::{Need, Object, need};
use trimtab_plugins::{Loader, Module};
use trimtab_spec::{Location, Reconciler, Status};

use super::changes::{Change, Changes};
use super::held::UnaskedDeletions;
use super::output::{Format, print, wants_colour};
use super::reconcilers::{Consent, Reconcilers};
use super::status::stored_reconcilers;
use crate::supervisor::reconciler_url;

/// With fewer parents it is over before progress would help.
const LARGE_FLEET: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    reconcilers: Reconcilers,
    #[command(flatten)]
    consent: Consent,
    /// Only the parents in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Print data in place of a diff
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: clap::ColorChoice,
    #[command(flatten)]
    connection: Connection,
}

/// As `kubectl diff`: 0 for no change, 1 for changes, and more for an error.
pub async fn diff(arguments: Arguments) -> Result<ExitCode> {
    let mut reconcilers = arguments.reconcilers.files.read()?.0.reconcilers();
    let cluster = Cluster::new(Api::connect(&arguments.connection).await?);
    if !arguments.reconcilers.files.are_given() {
        for stored in stored_reconcilers(&cluster.api, None).await.context("give -f for Reconcilers in a file")? {
            let named = || format!("Reconciler {}", stored.metadata()["name"].text());
            reconcilers.push(Reconciler::from_object(&stored, &stored["spec"]).with_context(named)?);
        }
    }
    let (loader, mut changes) = (arguments.reconcilers.loader_beside_host(&cluster).await?, Changes::default());
    for reconciler in reconcilers {
        let name = reconciler.name().to_owned();
        let add = async {
            arguments.consent.check(&reconciler)?;
            let module = module_of(&reconciler, &loader, &cluster, &arguments.reconcilers).await?;
            add_changes(&mut changes, &cluster, reconciler, module, arguments.namespace.as_deref()).await
        };
        add.await.with_context(|| format!("Reconciler {name}"))?;
    }
    changes.sort();
    let colour = wants_colour(arguments.color);
    print(&match arguments.output {
        Some(format) => format.render(&changes)?,
        None => changes.text(colour),
    })?;
    Ok(ExitCode::from(if changes.failures.is_empty() { u8::from(changes.writes()) } else { 2 }))
}

/// What its source offers. If that is out of reach, and is the source of the Reconciler in the cluster, what the host
/// has got from it.
async fn module_of(
    reconciler: &Reconciler,
    loader: &Loader,
    cluster: &Arc<Cluster>,
    flags: &Reconcilers,
) -> Result<Module> {
    let plugin = &reconciler.spec.plugin;
    let error = match loader.offered(plugin).await {
        Ok((_, module)) => return Ok(module),
        Err(error) => error,
    };
    let Ok(Some(stored)) = cluster.api.get::<Value>(&reconciler_url(reconciler.name())).await else {
        return Err(error);
    };
    let is_same = |((_, ours), (_, theirs)): (&(String, Location), (String, Location))| {
        // A file's path is relative to another folder there.
        let is_hosts = ours
            .file
            .as_ref()
            .zip(theirs.file.as_ref())
            .is_some_and(|(ours, theirs)| ours.ends_with(theirs) && (!flags.files.are_given() || !ours.exists()));
        theirs == Location { file: if is_hosts { theirs.file.clone() } else { ours.file.clone() }, ..ours.clone() }
    };
    let has_source = Reconciler::from_object(&stored, &stored["spec"]).is_ok_and(|theirs| {
        let theirs = theirs.spec.plugin;
        theirs.assets.keys().eq(plugin.assets.keys()) && plugin.locations().iter().zip(theirs.locations()).all(is_same)
    });
    let status = Status::of(&stored).unwrap_or_default();
    let is_taken_up = status.observed_generation == stored.metadata()["generation"].as_i64()
        && status.conditions.iter().all(|ready| !["PluginUnavailable", "InvalidSpec"].contains(&&*ready.reason));
    let offered = status.candidate.map(|candidate| candidate.module).or(status.plugin);
    let Some(record) = offered.filter(|_| has_source && is_taken_up) else { return Err(error) };
    tracing::info!(reconciler = reconciler.name(), "using the host's module, {}", record.digest);
    Ok(flags.loader_of_kept(cluster).await?.recall(&record).await?.with_settings_of(plugin))
}

pub async fn add_changes(
    changes: &mut Changes,
    cluster: &Arc<Cluster>,
    reconciler: Reconciler,
    module: Module,
    namespace: Option<&str>,
) -> Result<()> {
    let bound = BoundSpec::bind(Arc::new(reconciler), cluster, false).await?;
    let module = module.fitted_to(&bound).map_err(|fault| anyhow!(fault))?;
    // What matters of a parent that goes is what goes with it, and a handler's clean-up cannot be undone.
    let plugin = SkipFinalize { plugin: &module, calls_reconcile: true };
    bound.watches().find_map(|watches| watches.failure(None)).map_or(Ok(()), Err)?;
    let parents = bound.parents.list(namespace.filter(|_| bound.parents.info.namespaced));
    let (total, mut shown_at) = (parents.len(), None::<Instant>);

    let previews = stream::iter(parents).map(async |cached| {
        let parent = cached.value_or_cut()?;
        let need = need(&bound.policy, &parent, plugin.abilities(), false);
        if need == Need::Nothing {
            return None;
        }
        Some((cached.key.clone(), dry_run(&bound, &plugin, parent.clone(), need, true).await, parent))
    });
    let mut previews = previews.buffer_unordered(bound.spec().concurrency()).enumerate();
    let mut unasked = UnaskedDeletions::default();
    while let Some((index, previewed)) = previews.next().await {
        if total >= LARGE_FLEET
            && (index + 1 == total || shown_at.is_none_or(|at| at.elapsed() > Duration::from_secs(1)))
        {
            shown_at = Some(Instant::now());
            let end = if std::io::stderr().is_terminal() && index + 1 < total { '\r' } else { '\n' };
            eprint!("{}: {} of {total} parents{end}", bound.name(), index + 1);
        }
        let Some((key, preview, parent)) = previewed else { continue };
        unasked.add(&parent, &preview);
        let parent = format!("{} {key}", preview.parent.id.kind.kind);
        changes.parents += 1;
        if preview.stopped_by.is_some() && preview.summary.reason().is_failure() {
            changes.failures.push(format!("{parent}: {}: {}", preview.summary.reason(), preview.summary.message()));
        }
        // Without an output, only what the host does by itself is a change.
        let dependents: Vec<_> =
            if preview.stopped_by.is_some() { preview.upkeep.iter().collect() } else { preview.objects().collect() };
        let objects = std::iter::once(&preview.parent).chain(dependents).chain(&preview.references);
        let changed = objects.filter(|object| !matches!(object.intent, Intent::Nothing | Intent::Keep(_)));
        changes.changes.extend(changed.map(|object| Change::new(&bound, &parent, &preview, object)));
    }
    changes.mark_held(bound.name(), &unasked.held(&bound));
    Ok(())
}
