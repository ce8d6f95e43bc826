//! Previews reconciles of objects in files, with no cluster.

mod inputs;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use trimtab_cluster::{Api, Cluster, Snapshot};
use trimtab_controller::{BoundSpec, Plugin, Preview, dry_run};
use trimtab_plan::{GroupKind, Need, Object, ObjectId, need};
use trimtab_plugins::{Loader, Origin};
use trimtab_spec::{Reconciler, Role, read_objects};

use crate::project::CRD;

pub struct Rendered {
    pub bound: Arc<BoundSpec>,
    pub is_selected: bool,
    pub preview: Preview,
}

/// `files` are those of the Reconcilers, and `namespace` is for objects that name none.
pub async fn render(
    reconcilers: Vec<Reconciler>,
    files: &[PathBuf],
    inputs: &[PathBuf],
    namespace: &str,
) -> Result<Vec<Rendered>> {
    let beside = files.iter().map(|file| file.with_file_name(CRD)).filter(|file| file.is_file());
    let mut objects = read_objects(inputs)?;
    let mut definitions = [objects.clone(), read_objects(&Vec::from_iter(beside))?].concat();
    definitions.retain(|object| object["kind"] == "CustomResourceDefinition");
    let wanted: Vec<_> = reconcilers.iter().flat_map(|reconciler| reconciler.spec.kinds()).collect();

    let mut snapshot = Snapshot::new(definitions.clone(), &wanted)?;
    let mut seen = HashSet::new();
    for object in &mut objects {
        inputs::complete(object, snapshot.is_namespaced(object).then_some(namespace), &definitions);
        ensure!(seen.insert(ObjectId::of(object)), "{} is among the inputs twice", ObjectId::of(object));
        let is_controller = |one: &&Reconciler| {
            one.spec.resource.role() == Role::Controller && one.spec.resource.group_kind() == GroupKind::of(object)
        };
        if let Some(reconciler) =
            reconcilers.iter().find(is_controller).filter(|_| object.label(trimtab_plan::marks::RECONCILER).is_none())
        {
            inputs::assume_status(object, reconciler.name());
        }
    }
    inputs::add_uids(&mut objects);
    objects.iter_mut().for_each(inputs::assume_managed);
    let given = || objects.iter().map(|object| object["kind"].text());
    let absent = reconcilers.iter().map(|one| &*one.spec.resource.kind).filter(|kind| given().all(|one| one != *kind));
    let hint =
        trimtab_plan::text::suggestion(absent.filter_map(|kind| trimtab_plan::text::nearest(kind, given())).next());
    snapshot.objects = objects;
    let cluster = Cluster::new(Api::offline(snapshot));

    let (loader, mut rendered) = (Loader::new(cluster.clone(), Origin::File)?, Vec::new());
    let kinds = Vec::from_iter(reconcilers.iter().map(|one| one.spec.resource.kind.clone())).join(" or ");
    for reconciler in reconcilers {
        let name = reconciler.name().to_owned();
        rendered.extend(render_one(&cluster, &loader, reconciler).await.with_context(|| format!("Reconciler {name}"))?);
    }
    ensure!(!rendered.is_empty(), "the inputs have no {kinds} that the Reconciler selects{hint}");
    Ok(rendered)
}

async fn render_one(cluster: &Arc<Cluster>, loader: &Loader, reconciler: Reconciler) -> Result<Vec<Rendered>> {
    let unbuilt = reconciler.spec.plugin.file.as_deref().filter(|file| !file.exists()).map(Path::display);
    unbuilt.map_or(Ok(()), |file| {
        Err(anyhow::anyhow!("{file} does not exist; in a project, `trimtab plugin build` makes it"))
    })?;
    let (_, module) = loader.offered(&reconciler.spec.plugin).await?;
    ensure!(module.external().is_none(), "its plugin must observe a service; `trimtab diff` previews that");
    let bound = BoundSpec::bind(Arc::new(reconciler), cluster, false).await?;
    let module = module.fitted_to(&bound).map_err(|fault| anyhow::anyhow!(fault))?;
    let (policy, abilities, mut rendered) = (&bound.policy, module.abilities(), Vec::new());
    let parents = bound.parents.list(None).into_iter().filter_map(|cached| cached.value());
    for mut parent in parents {
        let is_selected = policy.selection.selects(&parent);
        if is_selected && parent.is_terminating() && abilities.finalizes {
            inputs::assume_finalizer(&mut parent, &policy.finalizers);
        }
        let need = need(policy, &parent, abilities, false);
        if is_selected || need != Need::Nothing {
            let preview = dry_run(&bound, &module, parent, need, true).await;
            rendered.push(Rendered { bound: bound.clone(), is_selected, preview });
        }
    }
    Ok(rendered)
}
