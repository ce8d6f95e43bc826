//! `trimtab release`: frees the finalizers of a Reconciler that is gone.

use anyhow::{Result, ensure};
use serde_json::Value;
use trimtab_cluster::{Api, Cluster, Connection};
use trimtab_controller::held_parents;
use trimtab_plan::{GroupKind, Object, Target, text};

use super::output::print;
use crate::supervisor::{reconciler_url, set_reconciler_finalizer};

#[derive(clap::Args)]
pub struct Arguments {
    /// The Reconciler. No host may still run it, or the finalizers come back
    name: String,
    /// The kind of its parents [default: every kind is searched]
    #[arg(long, value_name = "KIND[.GROUP]")]
    kind: Option<Target>,
    /// Only the parents in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Also free parents whose resources outside the cluster would then never be deleted
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn release(Arguments { name, kind, namespace, force, connection }: Arguments) -> Result<()> {
    ensure!(name.split('.').all(trimtab_spec::is_dns_label), "`{name}` is not the name of a Reconciler");
    let cluster = Cluster::new(Api::connect(&connection).await?);
    let stored = cluster
        .api
        .get::<Value>(&reconciler_url(&name))
        .await
        .or_else(|error| if error.code() == Some(403) { Ok(None) } else { Err(error) })?;
    ensure!(
        stored.as_ref().is_none_or(Object::is_terminating),
        "the Reconciler {name} still exists; deleting it releases its parents"
    );

    let served = cluster.discovery.served().await?;
    let known = stored.as_ref().map(|stored| GroupKind::of(&stored["spec"]["resource"]));
    let mut kinds: Vec<_> =
        served.iter().filter(|info| kind.as_ref().is_none_or(|kind| kind.names_kind(&info.kind))).collect();
    ensure!(!kinds.is_empty(), "the cluster serves no such kind");
    kinds.retain(|info| {
        known.as_ref().is_none_or(|known| *known == info.kind) && (info.namespaced || namespace.is_none())
    });

    let (mut total, mut unseen, mut found) = (0, Vec::new(), Vec::new());
    for info in kinds {
        match held_parents(&cluster.api, &name, info, namespace.as_deref().unwrap_or_default(), &[]).await {
            Ok(held) => found.push((info, held)),
            Err(error) if matches!(error.code(), Some(404 | 405)) => {}
            Err(error) => unseen.push(format!("{}: {error}", info.kind)),
        }
    }
    let abandoned = found.iter().flat_map(|(info, held)| held.iter().filter_map(|parent| parent.abandons(info)));
    let verb = if force { "abandoning" } else { "would abandon" };
    let abandoned = String::from_iter(abandoned.map(|resource| format!("{verb} {resource}\n")));
    print(&abandoned)?;
    ensure!(
        force || abandoned.is_empty(),
        "nothing is released, since that would abandon resources; --force allows it"
    );
    for (info, held) in found {
        match trimtab_controller::release(&cluster.api, &name, info, held).await {
            Ok(count) => total += count,
            Err(error) => unseen.push(format!("{}: {error}", info.kind)),
        }
    }
    print(&format!("released {total} parents of {name}\n"))?;
    ensure!(
        unseen.is_empty(),
        "some kinds could not be released; --kind narrows the search: {}",
        text::first_few(unseen, "; ")
    );
    if let Some(stored) = stored.filter(|_| namespace.is_none() && kind.is_none()) {
        set_reconciler_finalizer(&cluster.api, &stored, false).await?;
    }
    Ok(())
}
