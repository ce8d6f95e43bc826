//! `trimtab diff`: what these Reconcilers would change across all live parents.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, stream};
use trimtab_cluster::{Api, Cluster, Connection};
use trimtab_controller::{BoundSpec, Intent, Plugin, SkipFinalize, dry_run};
use trimtab_plan::{Need, need};
use trimtab_plugins::{Loader, Origin};
use trimtab_spec::Reconciler;

use super::changes::{Change, Changes};
use super::held::UnaskedDeletions;
use super::output::{Format, print, wants_colour};
use super::reconcilers::{Consent, InFiles};

/// With fewer parents it is over before progress would help.
const LARGE_FLEET: usize = 100;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").args(["files", "config"]).multiple(true).required(true))]
pub struct Arguments {
    #[command(flatten)]
    files: InFiles,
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
    let reconcilers = arguments.files.read()?.0.reconcilers();
    let cluster = Cluster::new(Api::connect(&arguments.connection).await?);
    let loader = Loader::new(cluster.clone(), Origin::File)?;
    let mut changes = Changes::default();
    for reconciler in reconcilers {
        let name = reconciler.name().to_owned();
        arguments.consent.check(&reconciler).with_context(|| format!("Reconciler {name}"))?;
        let added = add_changes(&mut changes, &cluster, &loader, reconciler, arguments.namespace.as_deref()).await;
        added.with_context(|| format!("Reconciler {name}"))?;
    }
    changes.sort();
    let colour = wants_colour(arguments.color);
    print(&match arguments.output {
        Some(format) => format.render(&changes)?,
        None => changes.text(colour),
    })?;
    Ok(ExitCode::from(if changes.failures.is_empty() { u8::from(changes.writes()) } else { 2 }))
}

async fn add_changes(
    changes: &mut Changes,
    cluster: &Arc<Cluster>,
    loader: &Loader,
    reconciler: Reconciler,
    namespace: Option<&str>,
) -> Result<()> {
    let (_, module) = loader.offered(&reconciler.spec.plugin).await?;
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
