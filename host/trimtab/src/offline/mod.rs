//! Reconciles objects in files, with no cluster.

mod inputs;
mod server;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use trimtab_cluster::{Api, Cluster, Snapshot};
use trimtab_controller::{BoundSpec, Plugin, Preview, dry_run};
use trimtab_plan::{GroupKind, Need, Object, ObjectId, marks, need, text};
use trimtab_plugins::{Loader, Module, Origin};
use trimtab_spec::{Reconciler, Role, read_objects};

pub use self::server::Server;
use crate::project::CRD;

pub struct Rendered {
    pub bound: Arc<BoundSpec>,
    pub is_selected: bool,
    pub preview: Preview,
}

/// Objects as an API server would have them.
pub struct Inputs {
    pub snapshot: Snapshot,
    definitions: Vec<Value>,
}

/// A Reconciler with its module.
#[derive(Clone)]
pub struct Operator {
    pub reconciler: Arc<Reconciler>,
    pub module: Module,
}

/// `files` are those of the Reconcilers, and `namespace` is for objects that name none.
pub async fn render(
    reconcilers: Vec<Reconciler>,
    files: &[PathBuf],
    inputs: &[PathBuf],
    namespace: &str,
) -> Result<Vec<Rendered>> {
    let inputs = Inputs::new(&reconcilers, read_objects(inputs)?, crds_beside(files)?, namespace, &[])?;
    let cluster = Cluster::new(Api::offline(inputs.snapshot));
    let operators = load(&Loader::new(cluster.clone(), Origin::File)?, reconcilers).await?;
    if let Some(one) = operators.iter().find(|one| one.module.external().is_some()) {
        anyhow::bail!(
            "Reconciler {}: its plugin must observe a service; `trimtab diff` previews that",
            one.reconciler.name()
        );
    }
    preview(&cluster, &operators, std::convert::identity).await
}

/// Those in a `crd.yaml` in the folder of each file.
pub fn crds_beside(files: &[PathBuf]) -> Result<Vec<Value>> {
    read_objects(&Vec::from_iter(files.iter().map(|file| file.with_file_name(CRD)).filter(|file| file.is_file())))
}

impl Inputs {
    /// `crds` only define kinds. A declared kind that nothing defines is taken to be served, unless it is `absent`.
    pub fn new(
        reconcilers: &[Reconciler],
        mut objects: Vec<Value>,
        crds: Vec<Value>,
        namespace: &str,
        absent: &[(&str, &str)],
    ) -> Result<Self> {
        let all = objects.iter().cloned().chain(crds);
        let definitions = Vec::from_iter(all.filter(|object| object["kind"] == "CustomResourceDefinition"));
        let declared = reconcilers.iter().flat_map(|reconciler| reconciler.spec.kinds());
        let mut snapshot =
            Snapshot::new(definitions.clone(), &Vec::from_iter(declared.filter(|kind| !absent.contains(kind))))?;
        let mut seen = HashSet::new();
        for object in &mut objects {
            inputs::complete(object, snapshot.is_namespaced(object).then_some(namespace), &definitions);
            ensure!(seen.insert(ObjectId::of(object)), "{} is among the inputs twice", ObjectId::of(object));
            let is_controller = |one: &&Reconciler| {
                one.spec.resource.role() == Role::Controller && one.spec.resource.group_kind() == GroupKind::of(object)
            };
            if let Some(one) =
                reconcilers.iter().find(is_controller).filter(|_| object.label(marks::RECONCILER).is_none())
            {
                inputs::assume_status(object, one.name());
            }
        }
        inputs::add_uids(&mut objects);
        objects.iter_mut().for_each(inputs::assume_managed);
        snapshot.objects = objects.into();
        Ok(Self { snapshot, definitions })
    }
}

pub async fn load(loader: &Loader, reconcilers: Vec<Reconciler>) -> Result<Vec<Operator>> {
    let mut operators = Vec::new();
    for reconciler in reconcilers {
        let module = async {
            if let Some(file) = reconciler.spec.plugin.file.as_deref().filter(|file| !file.exists()).map(Path::display)
            {
                anyhow::bail!("{file} does not exist; in a project, `trimtab plugin build` makes it");
            }
            loader.offered(&reconciler.spec.plugin).await
        };
        let (_, module) = module.await.with_context(|| format!("Reconciler {}", reconciler.name()))?;
        operators.push(Operator { reconciler: reconciler.into(), module });
    }
    Ok(operators)
}

impl Operator {
    pub async fn bind(&self, cluster: &Arc<Cluster>) -> Result<(Arc<BoundSpec>, Module)> {
        let bind = async {
            let bound = BoundSpec::bind(self.reconciler.clone(), cluster, false).await?;
            let module = self.module.clone().fitted_to(&bound).map_err(|fault| anyhow!(fault))?;
            anyhow::Ok((bound, module))
        };
        bind.await.with_context(|| format!("Reconciler {}", self.reconciler.name()))
    }
}

/// A parent that is terminating in its file is taken to have got the host's finalizer before it was deleted.
pub fn parents_as_given(bound: &BoundSpec, module: &Module) -> Vec<Value> {
    let mut all = parents(bound);
    let is_held = |parent: &&mut Value| parent.is_terminating() && bound.policy.selection.selects(parent);
    for parent in all.iter_mut().filter(is_held).filter(|_| module.abilities().finalizes) {
        inputs::assume_finalizer(parent, &bound.policy.finalizers);
    }
    all
}

pub fn parents(bound: &BoundSpec) -> Vec<Value> {
    bound.parents.list(None).into_iter().filter_map(|cached| cached.value()).collect()
}

/// Those that are selected or need something, with that need.
pub fn with_needs(parents: Vec<Value>, bound: &BoundSpec, module: &Module) -> Vec<(Value, Need)> {
    let with_need = |parent: Value| {
        let need = need(&bound.policy, &parent, module.abilities(), false);
        (bound.policy.selection.selects(&parent) || need != Need::Nothing).then_some((parent, need))
    };
    parents.into_iter().filter_map(with_need).collect()
}

/// One dry run of each parent, with the module that `prepare` makes of its own.
pub async fn preview(
    cluster: &Arc<Cluster>,
    operators: &[Operator],
    prepare: impl Fn(Module) -> Module,
) -> Result<Vec<Rendered>> {
    let mut rendered = Vec::new();
    for operator in operators {
        let (bound, module) = operator.bind(cluster).await?;
        for (parent, need) in with_needs(parents_as_given(&bound, &module), &bound, &module) {
            let is_selected = bound.policy.selection.selects(&parent);
            let preview = dry_run(&bound, &prepare(module.clone()), parent, need, true).await;
            rendered.push(Rendered { bound: bound.clone(), is_selected, preview });
        }
    }
    if rendered.is_empty() {
        let objects = cluster.api.snapshot().map(|snapshot| snapshot.objects.lock().clone()).unwrap_or_default();
        let given = || objects.iter().map(|object| object["kind"].text());
        let kinds = Vec::from_iter(operators.iter().map(|one| &*one.reconciler.spec.resource.kind));
        let mut absent = kinds.iter().filter(|kind| given().all(|one| one != **kind));
        let hint = text::suggestion(absent.find_map(|kind| text::nearest(kind, given())));
        anyhow::bail!("the inputs have no {} that the Reconciler selects{hint}", kinds.join(" or "));
    }
    Ok(rendered)
}
