//! Applies a plan. Each step can be repeated, and what runs keeps its rights until its successor does.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use trimtab_cluster::{Api, Cluster};
use trimtab_plan::{Object, ObjectId};
use trimtab_spec::{Phase, Status};

use super::Options;
use super::crds::serve_stored_version;
use super::objects::{Applier, Part, delete, find, shown, url};
use super::plan::{Plan, is_applied_by};
use super::removal::remove_reconcilers;
use crate::package::{Mark, manager};

fn applier<'a>(api: &'a Api, manager: &'a str, plan: &Plan, options: &Options, object: &Value) -> Applier<'a> {
    // Such a Reconciler has the values of all edits already.
    let has_edits = Part::of(object) == Part::Reconciler
        && find(&plan.installed, object).is_some_and(|live| is_applied_by(live, &plan.name));
    Applier { api, manager, force: options.force_conflicts || has_edits }
}

/// Finds what would stop it half-way: another's object, a missing right, or a refusal by the server.
pub async fn try_out(api: &Api, plan: &Plan, options: &Options) -> Result<()> {
    for object in &plan.objects {
        let (what, namespace) = (shown(object), ObjectId::of(object).namespace);
        let home = serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        ensure!(namespace.is_empty() || !api.is_missing(&url(&home)).await?, "there is no namespace {namespace}");
        if let Some(live) = api.get::<Value>(&url(object)).await? {
            ensure!(!live.is_terminating(), "{what} is being deleted");
            match (Mark::of(&live), Part::of(object)) {
                (Some((other, _)), _) => ensure!(other == plan.name, "{what} belongs to the package {other}"),
                (None, Part::Reconciler) => {
                    bail!("{what} exists, and is from no package; deleting it leaves its parents and dependents")
                }
                (None, Part::Crd) => {}
                (None, _) => ensure!(options.force_conflicts, "{what} exists; --force-conflicts takes it over"),
            }
        }
        applier(api, &manager(&plan.name), plan, options, object).try_out(object).await?;
    }
    Ok(())
}

pub async fn carry_out(cluster: &Cluster, plan: &Plan, options: &Options) -> Result<()> {
    let (api, manager, patience) = (&cluster.api, &manager(&plan.name), options.patience);
    let apply = async |object: &Value| applier(api, manager, plan, options, object).apply(object).await;
    let read = async |object: &Value| {
        api.get::<Value>(&url(object)).await?.with_context(|| format!("{} was deleted", shown(object)))
    };

    for object in plan.objects.iter().filter(|object| Part::of(object) <= Part::Rights) {
        apply(&with_rules_of(object, find(&plan.installed, object))).await?;
    }
    for webhook in plan.dropped(Part::Webhook) {
        delete(api, &url(webhook), webhook).await?;
    }
    // First, so that a Reconciler that is renamed never runs twice.
    remove_reconcilers(cluster, &Vec::from_iter(plan.dropped(Part::Reconciler)), patience).await?;
    for crd in plan.dropped(Part::Crd) {
        serve_stored_version(api, &plan.name, crd).await?;
    }
    for reconciler in Part::Reconciler.among(&plan.objects) {
        apply(reconciler).await?;
    }
    for reconciler in Part::Reconciler.among(&plan.objects) {
        patience.until(async || awaited(&read(reconciler).await?)).await?;
    }
    for webhook in Part::Webhook.among(&plan.objects) {
        apply(webhook).await?;
    }
    for object in &plan.objects {
        let pending =
            async || Ok(lacks_authority(&read(object).await?).then(|| format!("the caBundle of {}", shown(object))));
        if lacks_authority(object) {
            patience.until(pending).await?;
        }
    }
    for object in Part::Rights.among(&plan.objects) {
        apply(object).await?;
    }
    for object in plan.dropped(Part::Rights) {
        delete(api, &url(object), object).await?;
    }
    Ok(())
}

fn with_rules_of(object: &Value, live: Option<&Value>) -> Value {
    let mut wider = object.clone();
    if let Some((rules, live)) = wider.get_mut("rules").and_then(Value::as_array_mut).zip(live) {
        rules.extend(live["rules"].items().iter().filter(|rule| !object["rules"].items().contains(rule)).cloned());
    }
    wider
}

fn lacks_authority(object: &Value) -> bool {
    let mut hooks = object["webhooks"].items().iter().chain(object.pointer("/spec/conversion/webhook"));
    hooks.any(|hook| hook["clientConfig"]["caBundle"].text().is_empty())
}

/// `None` once all its parents have this spec. An error if waiting will not bring that about.
fn awaited(reconciler: &Value) -> Result<Option<String>> {
    let (name, status) = (reconciler.metadata()["name"].text(), Status::of(reconciler)?);
    let is_current = reconciler.metadata()["generation"].as_i64() == status.observed_generation;
    let Some(ready) = status.conditions.first().filter(|_| is_current) else {
        return Ok(Some(format!("a host to take up {name}")));
    };
    let is_retried = status.candidate.as_ref().is_some_and(|one| one.phase == Phase::Held && one.retried);
    match ready.reason.as_str() {
        "Running" => Ok(None),
        "Paused" => bail!("{name} is suspended; `trimtab resume {name}` lets it go on"),
        "Held" | "Canary" | "RolledBack" | "InvalidSpec" | "PreviewRequired" if !is_retried => {
            bail!("{name} shows {}: {}", ready.reason, ready.message)
        }
        reason => Ok(Some(format!("{name}, which shows {reason}: {}", ready.message))),
    }
}
