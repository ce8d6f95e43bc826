//! `trimtab uninstall`

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::Value;
use trimtab_cluster::{Api, Cluster, Connection, Url, hosted};
use trimtab_controller::{held_parents, release};
use trimtab_plan::external::OwnershipRecord;
use trimtab_plan::{GroupKind, Object, marks, text};
use trimtab_spec::Reconciler;

use super::crds::{
    check_without_plugin, converts, defines, objects_of, readable, serve_stored_version, stored_version, url_of,
};
use super::objects::{Part, delete, find, installed, shown, url};
use crate::commands::output::print;
use crate::commands::status::stored_reconcilers;
use crate::commands::waiting::{Confirmation, Patience};
use crate::supervisor::set_reconciler_finalizer;

#[derive(clap::Args)]
pub struct UninstallArguments {
    /// The package, which has the name of its first Reconciler
    name: String,
    /// Also delete its parents, with their dependents and external resources, and each CRD that is then empty
    #[arg(long)]
    purge: bool,
    /// Show it, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    connection: Connection,
}

pub async fn uninstall(arguments: UninstallArguments) -> Result<()> {
    let UninstallArguments { name, purge, dry_run, confirmation, patience, connection } = arguments;
    ensure!(name.split('.').all(trimtab_spec::is_dns_label), "`{name}` is not the name of a package");
    let cluster = Cluster::new(Api::connect(&connection).await?);
    let (api, objects) = (&cluster.api, &installed(&cluster.api, &name).await?);
    ensure!(!objects.is_empty(), "no package named {name} is installed");
    let (reconcilers, mut kinds) = (Vec::from_iter(Part::Reconciler.among(objects)), Vec::new());
    let specs = Vec::from_iter(reconcilers.iter().flat_map(|one| Reconciler::from_object(one, &one["spec"])));
    // A dependent is its own parent's to delete or to retain.
    let is_purged = |object: &Value| {
        let is_selected = |Reconciler { spec, .. }: &Reconciler| spec.resource.is_parent(object);
        purge && object.label(marks::RECONCILER).is_none() && specs.iter().any(is_selected)
    };
    for crd in Part::Crd.among(objects) {
        let (purged, others): (Vec<_>, Vec<_>) = objects_of(api, crd).await?.into_iter().partition(is_purged);
        check_without_plugin(crd, !others.is_empty())?;
        kinds.push(Kind { crd, purged, others });
    }
    if purge {
        check_purge(api, objects, &reconcilers).await?;
    }
    print(&summary(&cluster, objects, &kinds, purge).await?)?;
    if dry_run {
        return Ok(());
    }
    confirmation.ask(if purge { "Delete all of that?" } else { "Uninstall it?" })?;

    if purge {
        delete_parents(api, &kinds, patience).await?;
    }
    for webhook in Part::Webhook.among(objects) {
        delete(api, &url(webhook), webhook).await?;
    }
    remove_reconcilers(&cluster, &reconcilers, patience).await?;
    for Kind { crd, .. } in &kinds {
        serve_stored_version(api, &name, crd).await?;
        if purge {
            match objects_of(api, crd).await?.len() {
                0 => delete(api, &url(crd), crd).await?,
                count => print(&format!("{} stays, for the {count} objects that it still has\n", shown(crd)))?,
            }
        }
    }
    for object in Part::Rights.among(objects) {
        delete(api, &url(object), object).await?;
    }
    print(&format!("{name} is uninstalled\n"))
}

/// One of the package's CRDs, with its objects.
struct Kind<'a> {
    crd: &'a Value,
    purged: Vec<Value>,
    others: Vec<Value>,
}

/// While the operator still runs, so that it cleans up.
async fn delete_parents(api: &Api, kinds: &[Kind<'_>], patience: Patience) -> Result<()> {
    for Kind { crd, purged, .. } in kinds {
        for parent in purged {
            delete(api, &url_of(crd, parent), parent).await?;
        }
    }
    let known =
        BTreeSet::from_iter(kinds.iter().flat_map(|kind| kind.purged.iter().chain(&kind.others)).map(Object::uid));
    let pending = async || {
        let mut left = Vec::new();
        for Kind { crd, .. } in kinds {
            left.extend(objects_of(api, crd).await?);
        }
        let present = BTreeSet::from_iter(left.iter().map(Object::uid));
        let has_gone = |owner: &Value| known.contains(owner["uid"].text()) && !present.contains(owner["uid"].text());
        let goes =
            |one: &&Value| one.is_terminating() || one.metadata()["ownerReferences"].items().iter().any(has_gone);
        let going = text::first_few(left.iter().filter(goes).map(shown), ", ");
        Ok((!going.is_empty()).then(|| format!("the deletion of {going}")))
    };
    patience.until(pending).await
}

async fn check_purge(api: &Api, objects: &[Value], reconcilers: &[&Value]) -> Result<()> {
    for other in stored_reconcilers(api, None).await?.iter().filter(|one| find(objects, one).is_none()) {
        let spec = &other["spec"];
        for kind in spec["dependents"].items().iter().chain([&spec["resource"]]).map(GroupKind::of) {
            ensure!(
                !Part::Crd.among(objects).any(|crd| defines(crd, &kind)),
                "{} also works with {kind}, so it cannot be purged",
                shown(other)
            );
        }
    }
    let names = names(reconcilers);
    ensure!(hosted(api, &names).await? == names, "no host runs it, so its parents would not be cleaned up after");
    Ok(())
}

fn names(reconcilers: &[&Value]) -> BTreeSet<String> {
    reconcilers.iter().map(|one| one.metadata()["name"].text().to_owned()).collect()
}

async fn summary(cluster: &Cluster, objects: &[Value], kinds: &[Kind<'_>], purge: bool) -> Result<String> {
    let mut gone = Vec::from_iter(objects.iter().filter(|object| Part::of(object) != Part::Crd).map(shown));
    let mut stay = Vec::new();
    for Kind { crd, purged, others } in kinds {
        for (fate, all) in [(&mut gone, purged), (&mut stay, others)] {
            let claims = all.iter().filter(|object| OwnershipRecord::of(object, None).is_some()).count();
            let (kind, dependents) =
                (crd["spec"]["names"]["kind"].text(), all.iter().filter(|one| one.label(marks::RECONCILER).is_some()));
            let count = all.len() - dependents.count();
            fate.extend((count > 0).then(|| format!("{count} objects of the kind {kind}")));
            fate.extend((claims > 0).then(|| format!("{claims} external resources of theirs")));
        }
        if purge {
            gone.push(format!("{}, if no object of it is left", shown(crd)));
        } else {
            let version = converts(crd).then(|| format!(", serving only {}", stored_version(crd)["name"].text()));
            stay.push(format!("{}{}", shown(crd), version.unwrap_or_default()));
        }
    }
    let purges = kinds.iter().any(|kind| !kind.purged.is_empty());
    let served = cluster.discovery.served().await?;
    for reconciler in Part::Reconciler.among(objects) {
        let (name, spec) = (reconciler.metadata()["name"].text(), &reconciler["spec"]);
        let parent = GroupKind::of(&spec["resource"]);
        let goes = purges && kinds.iter().any(|kind| defines(kind.crd, &parent));
        for info in served
            .iter()
            .filter(|info| spec["dependents"].items().iter().any(|entry| GroupKind::of(entry) == info.kind))
        {
            let all = Url::collection(info, "").query("labelSelector", &format!("{}={name}", marks::RECONCILER));
            match (cluster.api.list(&all, true, |_| Some(())).await?.len(), goes) {
                (0, _) => {}
                (count, true) => gone.push(format!("{count} dependents of the kind {}", info.kind)),
                (count, false) => stay.push(format!("{count} dependents of the kind {}", info.kind)),
            }
        }
    }
    let list = |heading: &str, lines: Vec<String>| {
        let lines = String::from_iter(lines.iter().map(|line| format!("  {}\n", text::line(line, 1024))));
        if lines.is_empty() { lines } else { format!("{heading}\n{lines}") }
    };
    Ok(list(&format!("These go from {}, unless they are retained:", cluster.api.address()), gone)
        + &list("These stay, and are no longer managed:", stay))
}

/// The host frees their parents. If none runs, this does.
pub async fn remove_reconcilers(cluster: &Cluster, reconcilers: &[&Value], patience: Patience) -> Result<()> {
    let (api, hosted) = (&cluster.api, hosted(&cluster.api, &names(reconcilers)).await?);
    for reconciler in reconcilers {
        let name = reconciler.metadata()["name"].text();
        delete(api, &url(reconciler), reconciler).await?;
        if !hosted.contains(name) {
            if let Some(info) = &cluster.discovery.served_now(&GroupKind::of(&reconciler["spec"]["resource"])).await? {
                let info = &readable(api, info).await?;
                release(api, name, info, held_parents(api, name, info, "", &[]).await?).await?;
            }
            set_reconciler_finalizer(api, reconciler, false).await?;
        }
        let is_gone = async || api.is_missing(&url(reconciler)).await;
        patience
            .until(async || Ok((!is_gone().await?).then(|| format!("the host to free the parents of {name}"))))
            .await?;
    }
    Ok(())
}
