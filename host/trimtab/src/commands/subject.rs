//! Finds an object's parents and Reconcilers, and previews their reconciles.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use trimtab_cluster::{Api, Cluster, Connection, Url};
use trimtab_controller::{BoundSpec, Plugin, Preview, SkipFinalize, dry_run};
use trimtab_plan::{KindInfo, Need, Object, ObjectId, Target, marks, need, text};
use trimtab_plugins::{Loader, Module};
use trimtab_spec::{Reconciler, Record, Spec, Status, is_dns_label};

use super::reconcilers::{Consent, Reconcilers};
use super::status::stored_reconcilers;

#[derive(clap::Args)]
pub struct Subject {
    /// A parent or a dependent, such as deployment/web
    #[arg(value_name = "KIND/NAME", value_parser = named_target)]
    object: Target,
    #[command(flatten)]
    reconcilers: Reconcilers,
    #[command(flatten)]
    consent: Consent,
    /// The object's namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub struct Previewed {
    pub bound: Arc<BoundSpec>,
    pub preview: Preview,
    /// The subject, unless that is the parent.
    pub only: Option<ObjectId>,
}

/// A parent, with what runs for it.
pub struct Found {
    pub bound: Arc<BoundSpec>,
    pub module: Module,
    pub record: Record,
    pub parent: Value,
    pub need: Need,
    pub only: Option<ObjectId>,
}

pub fn named_target(text: &str) -> Result<Target, String> {
    text.parse::<Target>()
        .ok()
        .filter(|target| target.name.is_some())
        .ok_or("expected KIND/NAME, such as deployment/web".into())
}

pub async fn preview(arguments: Subject) -> Result<Vec<Previewed>> {
    let (mut previews, (_loader, found)) = (Vec::new(), find(arguments).await?);
    for Found { bound, module, parent, need, only, .. } in found {
        // The selector may be a mistake in the file, and a handler's clean-up cannot be undone.
        let assuming = SkipFinalize { plugin: &module, calls_reconcile: true };
        let plugin: &dyn Plugin = if bound.policy.selection.selects(&parent) { &module } else { &assuming };
        previews.push(Previewed { preview: dry_run(&bound, plugin, parent, need, true).await, bound, only });
    }
    Ok(previews)
}

pub async fn find(arguments: Subject) -> Result<(Loader, Vec<Found>)> {
    let mut reconcilers: Vec<_> =
        arguments.reconcilers.files.read()?.0.reconcilers().into_iter().map(|one| (one, Status::default())).collect();
    let cluster = Cluster::new(Api::connect(&arguments.connection).await?);
    if !arguments.reconcilers.files.are_given() {
        let stored =
            stored_reconcilers(&cluster.api, None).await.context("give -f for Reconcilers that run from a file")?;
        // What runs is the accepted spec, which is not always the written one.
        let running = |object: &Value| {
            let read = |spec: &Value| Reconciler::from_object(object, spec).ok();
            Some((
                read(&Status::json_of(object)["acceptedSpec"]).or_else(|| read(&object["spec"]))?,
                Status::of(object).ok()?,
            ))
        };
        reconcilers.extend(stored.iter().filter_map(running));
    }
    let target = &arguments.object;
    let namespace =
        target.namespace.as_deref().or(arguments.namespace.as_deref()).unwrap_or(cluster.api.default_namespace());
    ensure!(is_dns_label(namespace), "`{namespace}` is not the name of a namespace");

    let info = find_kind(&cluster, &reconcilers, target).await?;
    let namespace = if info.namespaced { namespace } else { "" };
    let id = ObjectId {
        kind: info.kind.clone(),
        namespace: namespace.to_owned(),
        name: target.name.clone().unwrap_or_default(),
    };
    let place = if info.namespaced { format!(" in {namespace}") } else { String::new() };
    let object: Option<Value> = cluster.api.get_or_cut(&Url::object(&info, namespace, &id.name)).await?;
    let object = object.with_context(|| format!("there is no {id}{place}"))?;

    let loader = arguments.reconcilers.loader_beside_host(&cluster).await?;
    let mut parents = Vec::new();
    for (reconciler, status) in &reconcilers {
        let resource = &reconciler.spec.resource;
        let keeps_it = object.label(marks::RECONCILER) == Some(reconciler.name());
        let as_dependent = object.annotation(marks::PARENT).and_then(ObjectId::from_mark).filter(|_| keeps_it);
        let patchers = object.metadata()["managedFields"].items().iter().map(|entry| {
            let (name, parent) = marks::split_parents_manager(entry["manager"].text())?;
            let name = marks::sharing_reconciler(entry["manager"].text()).unwrap_or(name);
            // The name of a manager that was cut short does not tell the parent.
            let (namespace, parent) =
                parent.split_once('/').filter(|_| name == reconciler.name() && !parent.contains(['%', ':']))?;
            Some(ObjectId { kind: resource.group_kind(), namespace: namespace.into(), name: parent.into() })
        });
        let roles = [(Some(id.clone()), None), (as_dependent, Some(&id))];
        for (parent, only) in roles
            .into_iter()
            .chain(patchers.map(|parent| (parent, Some(&id))))
            .filter_map(|(parent, only)| Some((parent?, only)))
        {
            if parent.kind == resource.group_kind() && resource.watches(&parent.namespace) {
                arguments.consent.check(reconciler).with_context(|| format!("Reconciler {}", reconciler.name()))?;
                let found = find_parent(&cluster, &loader, (reconciler, status), &parent, only).await;
                parents.extend(found.with_context(|| format!("Reconciler {}", reconciler.name()))?);
            }
        }
    }
    if parents.is_empty() {
        bail!("{id}{place} is neither a parent that one of these Reconcilers selects nor a dependent of one");
    }
    Ok((loader, parents))
}

async fn find_kind(cluster: &Cluster, reconcilers: &[(Reconciler, Status)], target: &Target) -> Result<Arc<KindInfo>> {
    let mut declared = Vec::new();
    for spec in reconcilers.iter().map(|(reconciler, _)| &reconciler.spec) {
        declared.push((&*spec.resource.api_version, &*spec.resource.kind));
        declared.extend(spec.dependents.iter().map(|entry| (&*entry.api_version, &*entry.kind)));
        let patched = spec.references.iter().filter(|entry| !entry.writable.is_empty());
        declared.extend(patched.map(|entry| (&*entry.api_version, &*entry.kind)));
    }
    let by_plural = |info: &KindInfo| {
        Target { kind: info.kind.kind.clone(), ..target.clone() }.names_kind(&info.kind) && target.kind == info.plural
    };
    let mut served = cluster.discovery.kinds(&declared).await?.into_iter().flatten();
    served.find(|info| target.names_kind(&info.kind) || by_plural(info)).with_context(|| {
        let meant = text::nearest(&target.kind, declared.iter().map(|(_, kind)| *kind));
        format!("no Reconciler has a served parent or dependent kind {}{}", target.kind, text::suggestion(meant))
    })
}

async fn find_parent(
    cluster: &Arc<Cluster>,
    loader: &Loader,
    (reconciler, status): (&Reconciler, &Status),
    parent: &ObjectId,
    only: Option<&ObjectId>,
) -> Result<Option<Found>> {
    // One namespace is less to list, and takes fewer rights.
    let bind = |spec: &Spec| {
        let mut narrowed = reconciler.clone();
        narrowed.spec.clone_from(spec);
        narrowed.spec.resource.namespaces =
            Some(vec![parent.namespace.clone()]).filter(|_| !parent.namespace.is_empty());
        BoundSpec::bind(Arc::new(narrowed), cluster, status.plugin.is_some())
    };
    let mut bound = bind(&reconciler.spec).await?;
    bound.parents.failure(None).map_or(Ok(()), Err)?;
    let cached = bound.parents.get(&trimtab_cluster::Key::of(parent));
    let found = cached.and_then(|cached| Some((cached.value_or_cut()?, cached)));
    let (object, cached) = found.with_context(|| format!("the parent, {parent}, does not exist"))?;
    let is_selected = bound.policy.selection.selects(&object);
    if !is_selected && !bound.policy.holds(&object) {
        return Ok(None);
    }
    let rollout = status
        .rollout
        .as_ref()
        .filter(|progress| status.is_under_way() && progress.covers(&cached.key.to_string(), |key| cached.label(key)));
    if let Some(progress) = rollout {
        bound = bind(&progress.spec).await?;
    }
    let candidate = rollout.and(status.candidate.as_ref());
    let (record, module) = match candidate.map(|candidate| &candidate.module).or(status.plugin.as_ref()) {
        Some(record) => (record.clone(), loader.recall(record).await?),
        None => loader.offered(&reconciler.spec.plugin).await?,
    };
    let module = module.fitted_to(&bound).map_err(|fault| anyhow!(fault))?;
    let need = need(&bound.policy, &object, module.abilities(), false);
    if !is_selected && need == Need::Nothing {
        return Ok(None);
    }
    Ok(Some(Found { bound, module, record, parent: object, need, only: only.cloned() }))
}
