//! Turns an entry of `resources` into a Reconciler and webhooks.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};
use trimtab_plan::PolicyOptions;
use trimtab_spec::{PROMOTE, Reconciler};

use super::handler::read_handler;
use super::section::Section;
use super::webhook::{Purpose, Webhook};

/// The field manager that the API server derived from Whitebox's user agent.
const MANAGER: &str = "whitebox-controller";
/// Keys that Whitebox lacks. A configuration may use them as a Reconciler does.
const FIELD_RULES: [&str; 11] = [
    "ignoreFieldDrift",
    "ignoreFields",
    "additiveMembers",
    "ignorable",
    "onConflict",
    "yieldTo",
    "writable",
    "namespaces",
    "adoptionPolicy",
    "supersedes",
    "onImmutable",
];

pub struct Resource {
    /// Its `apiVersion` and `kind`.
    pub kind: (String, String),
    pub hooks: Vec<Webhook>,
    /// Not named yet. Absent if the entry has no `reconciler`.
    pub reconciler: Option<Reconciler>,
}

/// `earlier` are the hooks of the entries before it, since two hooks cannot share a path.
pub fn read_resource(mut entry: Section<'_>, earlier: &[Webhook]) -> Result<Resource> {
    let mut resource = read_kind(&mut entry)?;
    resource["writable"] = json!(["*"]);
    copy(&mut entry, &["namespaces", "ignorable"], &mut resource);
    let mut dependents = entry.sections("dependents")?.into_iter().map(read_dependent).collect::<Result<Vec<_>>>()?;
    dependents.dedup();
    let references = entry.sections("references")?.into_iter().map(read_reference).collect::<Result<Vec<_>>>()?;
    // `plugin` is a placeholder until the handler is read, since a handler has settings that a Reconciler cannot
    // express.
    let mut spec =
        json!({"resource": resource, "plugin": {"file": ""}, "dependents": dependents, "references": references});
    copy(&mut entry, &["concurrency", "limits", "rollout"], &mut spec);
    if let Some(period) = read_resync(&mut entry)? {
        spec["resyncPeriod"] = format!("{}ms", period.as_millis()).into();
    }
    let checked = Reconciler::from_object(&json!({"metadata": {"name": "unnamed"}}), &spec);
    let in_own_terms =
        |error| format!("{error:#}").replace("spec.resource: ", "").replace("spec.resource.", "").replace("spec.", "");
    let mut reconciler = checked.map_err(|error| anyhow!("{}: {}", entry.path, in_own_terms(error)))?;

    let promoted = entry.text("promote")?;
    let hooks = read_hooks(&mut entry, &reconciler, earlier)?;
    let spec = &mut reconciler.spec;
    let kind = (spec.resource.api_version.clone(), spec.resource.kind.clone());
    let finalizer = entry.section("finalizer")?.map(|mut handler| read_handler(&mut handler)).transpose()?;
    let Some(mut handler) = entry.section("reconciler")? else { return Ok(Resource { kind, hooks, reconciler: None }) };
    (spec.plugin, spec.observe) = (read_handler(&mut handler)?, handler.flag("observe")?);
    let requeue_after = handler.duration("requeueAfter")?.filter(|delay| !delay.is_zero());
    let allows_parent_deletion = handler.flag("allowParentDeletion")?;
    if spec.observe {
        (spec.dependents, spec.references) = (Vec::new(), Vec::new());
    } else {
        let options = spec.plugin.whitebox.get_or_insert_default();
        (options.finalizer, options.requeue_after) = (finalizer, requeue_after);
    }
    let parent = spec.resource.group_kind();
    spec.options = PolicyOptions {
        adopts_unmarked: true,
        former_finalizer: Some(format!("{}-controller.{}", parent.kind.to_lowercase(), parent.group)),
        forces_parent_fields: true,
        leaves_generation: true,
        drops_declared_owners: true,
        reaches_all_namespaces: true,
        may_delete_parent: Some(allows_parent_deletion),
    };
    reconciler.metadata.annotations.extend(promoted.map(|approval| (PROMOTE.into(), approval)));
    Ok(Resource { kind, hooks, reconciler: Some(reconciler) })
}

fn read_hooks(
    entry: &mut Section<'_>,
    Reconciler { spec, .. }: &Reconciler,
    earlier: &[Webhook],
) -> Result<Vec<Webhook>> {
    let mut hooks = Vec::new();
    for key in ["validator", "mutator", "injector"] {
        let Some(mut handler) = entry.section(key)? else { continue };
        let hook = Webhook {
            purpose: match key {
                "validator" => Purpose::Validate,
                "mutator" => Purpose::Mutate,
                _ => Purpose::Inject { verify_key_file: handler.required("verifyKeyFile")?.into() },
            },
            api_version: spec.resource.api_version.clone(),
            kind: spec.resource.kind.clone(),
            namespaces: spec.resource.namespaces.clone(),
            handler: read_handler(&mut handler)?,
            limits: spec.limits(),
        };
        ensure!(
            earlier.iter().all(|known| known.path() != hook.path()),
            "{}: {} has a {key} already",
            handler.path,
            hook.kind
        );
        hooks.push(hook);
    }
    Ok(hooks)
}

fn copy(section: &mut Section<'_>, keys: &[&'static str], target: &mut Value) {
    for key in keys {
        if let Some(value) = section.value(key) {
            target[*key] = value;
        }
    }
}

fn read_kind(entry: &mut Section<'_>) -> Result<Value> {
    let group = entry.text("group")?.map(|group| group + "/").unwrap_or_default();
    Ok(json!({"apiVersion": group + &entry.required("version")?, "kind": entry.required("kind")?}))
}

fn read_dependent(mut entry: Section<'_>) -> Result<Value> {
    let mut options = read_kind(&mut entry)?;
    options["deletionPolicy"] = if entry.flag("orphan")? { "Retain" } else { "Delete" }.into();
    (options["writable"], options["supersedes"]) = (json!(["*"]), json!([MANAGER]));
    copy(&mut entry, &FIELD_RULES, &mut options);
    Ok(options)
}

fn read_reference(mut entry: Section<'_>) -> Result<Value> {
    let mut reference = read_kind(&mut entry)?;
    reference["nameFieldPath"] = entry.required("nameFieldPath")?.into();
    copy(&mut entry, &["namespaces"], &mut reference);
    Ok(reference)
}

fn read_resync(entry: &mut Section<'_>) -> Result<Option<Duration>> {
    const SHORTEST: Duration = Duration::from_secs(1);
    let Some(period) = entry.duration("resyncPeriod")? else { return Ok(None) };
    ensure!(!period.is_zero(), "{} must be above zero", entry.at("resyncPeriod"));
    if period < SHORTEST {
        entry.warn("resyncPeriod", "is raised to 1s");
    }
    Ok(Some(period.max(SHORTEST)))
}
