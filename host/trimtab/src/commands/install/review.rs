//! What a user sees before a package is applied, and the changes to a CRD that are refused.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use trimtab_cluster::{Api, Cluster};
use trimtab_plan::{Object, text};

use super::crds::{check_without_plugin, converts, instances, objects_of};
use super::objects::{Part, find, shown, url};
use super::plan::Plan;
use crate::commands::changes::Changes;
use crate::commands::diff::add_changes;
use crate::commands::output::wants_colour;
use crate::package::{dropped_field, dropped_version, powers};

pub async fn check_crds(api: &Api, plan: &Plan) -> Result<()> {
    for dropped in plan.dropped(Part::Crd).filter(|crd| converts(crd)) {
        check_without_plugin(dropped, !objects_of(api, dropped).await?.is_empty())?;
    }
    for next in Part::Crd.among(&plan.objects) {
        let Some(live) = api.get::<Value>(&url(next)).await? else { continue };
        check_crd(api, &live, next).await.with_context(|| format!("{} cannot be changed", shown(next)))?;
    }
    Ok(())
}

async fn check_crd(api: &Api, live: &Value, next: &Value) -> Result<()> {
    if let Some(version) = dropped_version(live, next) {
        bail!("the package lacks {version}, which is in its status.storedVersions");
    }
    let schemas = |crd: &Value| {
        let versions = crd["spec"]["versions"].items().iter();
        Vec::from_iter(versions.map(|version| ["name", "storage", "schema"].map(|key| version[key].clone())))
    };
    if converts(live) && !converts(next) && live["status"]["storedVersions"].items().len() > 1 {
        bail!("the package does not convert, and its status.storedVersions has more than one");
    }
    if schemas(live) == schemas(next) && converts(live) == converts(next) {
        return Ok(());
    }
    // Without a webhook, another version shows the same fields, or fewer.
    let is_read = |version: &&Value| {
        version["served"] == true && (converts(next) || !converts(live) || version["storage"] == true)
    };
    for version in live["spec"]["versions"].items().iter().filter(is_read) {
        let loses =
            |object: Value| dropped_field(&object, live, next).map(|path| format!("{path} of {}", shown(&object)));
        let lost = api.list(&instances(live, version), false, loses).await?;
        if !lost.is_empty() {
            bail!("the package has no room for {}", text::first_few(lost, ", "));
        }
    }
    Ok(())
}

pub async fn summary(cluster: &Arc<Cluster>, plan: &Plan) -> String {
    let is_signed = plan.reconcilers.iter().any(|(reconciler, _)| reconciler.spec.plugin.verify.is_some());
    let mut lines = vec![
        format!("Package:   {}, {}", plan.name, plan.reference),
        format!("Signature: {}", if is_signed { "good" } else { "not checked; --key does that" }),
        format!("Host:      {}/{} on {}", plan.host.namespace, plan.host.name, cluster.api.address()),
    ];
    for crd in Part::Crd.among(&plan.objects) {
        let exists = find(&plan.installed, crd).is_none() && cluster.api.is_missing(&url(crd)).await == Ok(false);
        let note = if exists { ", which exists already, and is taken over with its objects" } else { "" };
        lines.push(format!("Defines:   {}{note}", crd.metadata()["name"].text()));
    }
    lines.extend(plan.edits.iter().map(|edit| format!("Keeps:     your edit of {edit}")));
    let dropped = plan.dropped(Part::Reconciler);
    lines.extend(dropped.map(|one| format!("Removes:   {}, whose parents and dependents stay", shown(one))));
    let mut text = String::from_iter(lines.iter().map(|line| text::line(line, 1024) + "\n"));

    let is_present = Part::Reconciler.among(&plan.installed).next().is_some();
    let (now, before) = (powers(&plan.objects, &plan.kinds), powers(&plan.installed, &plan.kinds));
    text += &now.text(is_present.then_some(&before));
    if !is_present {
        return text;
    }
    // A preview sends queries, with the user's rights to what they carry.
    if now.exceed(&before) && plan.reconcilers.iter().any(|(reconciler, _)| !reconciler.spec.endpoints().is_empty()) {
        return text
            + "There is no preview, since that would send requests under rights that you have not granted yet.\n";
    }
    let mut changes = Changes::default();
    for (reconciler, module) in plan.reconcilers.iter().cloned() {
        let name = reconciler.name().to_owned();
        if let Err(error) = add_changes(&mut changes, cluster, reconciler, module, None).await {
            text += &(text::line(&format!("There is no preview of {name}: {error:#}"), 1024) + "\n");
        }
    }
    changes.sort();
    text + &changes.text(wants_colour(clap::ColorChoice::Auto))
}
