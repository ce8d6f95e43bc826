//! `trimtab uninstall`

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use trimtab_cluster::{Api, Cluster, Connection, Url, WriteRequest, hosted};
use trimtab_controller::{held_parents, release};
use trimtab_plan::external::OwnershipRecord;
use trimtab_plan::{GroupKind, KindInfo, Object, marks, text};

use super::objects::{Applier, Part, delete, find, installed, instances, shown, url};
use crate::commands::output::print;
use crate::commands::status::stored_reconcilers;
use crate::commands::waiting::{Confirmation, Patience};
use crate::package::manager;
use crate::server::authority::Target;
use crate::supervisor::set_reconciler_finalizer;

#[derive(clap::Args)]
pub struct UninstallArguments {
    /// The package, which has the name of its first Reconciler
    name: String,
    /// Also delete its CRDs and all their objects, and with those their dependents and external resources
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
    let (reconcilers, mut stored) = (Vec::from_iter(Part::Reconciler.among(objects)), Vec::new());
    for crd in Part::Crd.among(objects) {
        stored.push((crd, objects_of(api, crd).await?));
    }
    if purge {
        let can_clean_up = !reconcilers.is_empty() || stored.iter().all(|(_, all)| all.is_empty());
        ensure!(can_clean_up, "nothing would clean up after its objects; install {name} again, and then purge it");
        check_purge(api, objects, &reconcilers).await?;
    } else if let Some((crd, _)) = stored.iter().find(|(crd, all)| needs_conversion(crd) && !all.is_empty()) {
        bail!(
            "{} has objects in several versions, which no one could read without {name}; write each once more, and \
             leave one version in its status.storedVersions",
            shown(crd)
        );
    }
    print(&summary(&cluster, objects, &stored, purge).await?)?;
    if dry_run {
        return Ok(());
    }
    confirmation.ask(if purge { "Delete all of that?" } else { "Uninstall it?" })?;

    for (crd, all) in stored.iter().filter(|_| purge) {
        delete_objects_of(api, crd, all, patience).await?;
    }
    for webhook in Part::Webhook.among(objects) {
        delete(api, &url(webhook), webhook).await?;
    }
    remove_reconcilers(&cluster, &reconcilers, patience).await?;
    for (crd, _) in &stored {
        if purge { delete(api, &url(crd), crd).await? } else { serve_stored_version(api, &name, crd).await? }
    }
    for object in Part::Rights.among(objects) {
        delete(api, &url(object), object).await?;
    }
    print(&format!("{name} is uninstalled\n"))
}

fn stored_version(crd: &Value) -> &Value {
    crd["spec"]["versions"].items().iter().find(|version| version["storage"] == true).unwrap_or(&Value::Null)
}

/// The stored version needs no conversion, but may not be served.
fn readable_version(crd: &Value) -> &Value {
    let mut versions = [stored_version(crd)].into_iter().chain(crd["spec"]["versions"].items());
    versions.find(|version| version["served"] == true).unwrap_or(&Value::Null)
}

fn converts(crd: &Value) -> bool {
    crd["spec"]["conversion"]["strategy"] == "Webhook"
}

fn needs_conversion(crd: &Value) -> bool {
    converts(crd) && crd["status"]["storedVersions"].items().len() > 1
}

/// Their metadata.
async fn objects_of(api: &Api, crd: &Value) -> Result<Vec<Value>> {
    let listed = api.list(&instances(crd, readable_version(crd)), true, Some).await;
    let mut listed = listed.with_context(|| format!("cannot list the objects of {}", shown(crd)))?;
    listed.iter_mut().for_each(|object| object["kind"] = crd["spec"]["names"]["kind"].clone());
    Ok(listed)
}

async fn check_purge(api: &Api, objects: &[Value], reconcilers: &[&Value]) -> Result<()> {
    for other in stored_reconcilers(api, None).await?.iter().filter(|one| find(objects, one).is_none()) {
        let spec = &other["spec"];
        for kind in spec["dependents"].items().iter().chain([&spec["resource"]]).map(GroupKind::of) {
            let defines = |crd: &Value| kind.is(crd["spec"]["group"].text(), crd["spec"]["names"]["kind"].text());
            ensure!(
                !Part::Crd.among(objects).any(defines),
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

async fn summary(cluster: &Cluster, objects: &[Value], stored: &[(&Value, Vec<Value>)], purge: bool) -> Result<String> {
    let mut gone = Vec::from_iter(objects.iter().filter(|object| Part::of(object) != Part::Crd).map(shown));
    let mut stay = Vec::new();
    for (crd, all) in stored {
        let fate = if purge { &mut gone } else { &mut stay };
        fate.push(format!("{}, with {} objects", shown(crd), all.len()));
        let claims = all.iter().filter(|object| OwnershipRecord::of(object, None).is_some()).count();
        fate.extend((claims > 0).then(|| format!("{claims} external resources, unless they are retained")));
        if converts(crd) && !purge {
            stay.push(format!("only {} of it is served from now on", stored_version(crd)["name"].text()));
        }
    }
    let served = cluster.discovery.served().await?;
    for reconciler in Part::Reconciler.among(objects) {
        let (name, spec) = (reconciler.metadata()["name"].text(), &reconciler["spec"]);
        let parent = GroupKind::of(&spec["resource"]);
        let goes = purge
            && stored
                .iter()
                .any(|(crd, _)| parent.is(crd["spec"]["group"].text(), crd["spec"]["names"]["kind"].text()));
        for info in served
            .iter()
            .filter(|info| spec["dependents"].items().iter().any(|entry| GroupKind::of(entry) == info.kind))
        {
            let all = Url::collection(info, "").query("labelSelector", &format!("{}={name}", marks::RECONCILER));
            match (cluster.api.list(&all, true, |_| Some(())).await?.len(), goes) {
                (0, _) => {}
                (count, true) => {
                    gone.push(format!("{count} dependents of the kind {}, unless they are retained", info.kind))
                }
                (count, false) => stay.push(format!("{count} dependents of the kind {}", info.kind)),
            }
        }
    }
    let list = |heading: &str, lines: Vec<String>| {
        let lines = String::from_iter(lines.iter().map(|line| format!("  {}\n", text::line(line, 1024))));
        if lines.is_empty() { lines } else { format!("{heading}\n{lines}") }
    };
    Ok(list(&format!("These go from {}:", cluster.api.address()), gone)
        + &list("These stay, and are no longer managed:", stay))
}

/// While the operator still runs, so that it cleans up. Only those that the user was told of.
async fn delete_objects_of(api: &Api, crd: &Value, all: &[Value], patience: Patience) -> Result<()> {
    let (spec, version) = (&crd["spec"], readable_version(crd)["name"].text());
    for object in all {
        let (metadata, mut url) = (object.metadata(), Url::group(&format!("{}/{version}", spec["group"].text())));
        if let Some(namespace) = metadata["namespace"].as_str() {
            url = url.segment("namespaces").segment(namespace);
        }
        delete(api, &url.segment(spec["names"]["plural"].text()).segment(metadata["name"].text()), object).await?;
    }
    let pending = async || {
        let left = objects_of(api, crd).await?;
        if let Some(new) = left.iter().find(|object| !object.is_terminating()) {
            bail!("{} was created meanwhile, so the CRD stays; run this again", shown(new));
        }
        Ok((!left.is_empty()).then(|| format!("the deletion of {}", text::first_few(left.iter().map(shown), ", "))))
    };
    patience.until(pending).await
}

/// The host frees their parents. If none runs, this does.
pub async fn remove_reconcilers(cluster: &Cluster, reconcilers: &[&Value], patience: Patience) -> Result<()> {
    let (api, hosted) = (&cluster.api, hosted(&cluster.api, &names(reconcilers)).await?);
    for reconciler in reconcilers {
        let name = reconciler.metadata()["name"].text();
        delete(api, &url(reconciler), reconciler).await?;
        if !hosted.contains(name) {
            if let Some(info) = &cluster.discovery.served_now(&GroupKind::of(&reconciler["spec"]["resource"])).await? {
                // The preferred version may need the host.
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

async fn readable(api: &Api, info: &KindInfo) -> Result<KindInfo> {
    let name = format!("{}.{}", info.plural, info.kind.group);
    let crd = api.get::<Value>(&Url::object(&Target::Crd.info(), "", &name)).await?;
    let api_version = crd.map(|crd| format!("{}/{}", info.kind.group, readable_version(&crd)["name"].text()));
    Ok(KindInfo { api_version: api_version.unwrap_or(info.api_version.clone()), ..info.clone() })
}

/// A version that nothing converts to would fail every client, the garbage collector among them.
async fn serve_stored_version(api: &Api, package: &str, crd: &Value) -> Result<()> {
    if !converts(crd) {
        return Ok(());
    }
    let metadata = ["name", "labels", "annotations"].map(|key| (key, crd.metadata()[key].clone()));
    let mut plain = json!({"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": Value::from_iter(metadata), "spec": crd["spec"]});
    plain["spec"]["conversion"] = json!({"strategy": "None"});
    let versions = plain["spec"]["versions"].as_array_mut().into_iter().flatten();
    versions.for_each(|version| version["served"] = version["storage"].clone());
    let unwire = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": null}}}}});
    let manager = &manager(package);
    // An apply alone would leave the host's `caBundle`.
    api.write(url(crd), manager, WriteRequest::MergePatch(&unwire)).await?;
    Applier { api, manager, force: true }.apply(&plain).await
}
