//! Notes what a plugin reads in a live preview.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use trimtab_cluster::Url;
use trimtab_contract::{Answer, Cause, Failure, Hook};
use trimtab_controller::{BoundSpec, Context, Evaluation, External, Plugin, Preview, Read};
use trimtab_plan::{Abilities, ObjectId};
use trimtab_plugins::{Sent, Tap};

use crate::cases::case::Served;

pub struct Recorder<'p> {
    pub plugin: &'p dyn Plugin,
    /// The context of the last call, and its reads.
    pub seen: Mutex<Option<(Arc<Context>, Vec<Read>)>>,
}

/// The requests so far, each with what came of it.
#[derive(Default)]
pub struct Exchanges(pub Mutex<Vec<(Sent, Result<Answer, Failure>)>>);

impl Plugin for Recorder<'_> {
    fn abilities(&self) -> Abilities {
        self.plugin.abilities()
    }

    fn call<'a>(&'a self, hook: Hook, cause: Cause, context: &'a Arc<Context>) -> BoxFuture<'a, Evaluation> {
        Box::pin(async move {
            let evaluation = self.plugin.call(hook, cause, context).await;
            *self.seen.lock() = Some((context.clone(), context.reads()));
            evaluation
        })
    }

    fn external(&self) -> Option<&dyn External> {
        self.plugin.external()
    }
}

impl Tap for Exchanges {
    fn note(&self, sent: &Sent, answered: &Result<Answer, Failure>) {
        self.0.lock().push((sent.clone(), answered.clone()));
    }
}

impl Recorder<'_> {
    /// The parent first, then its dependents, what the plugin has read, and whatever has a name that the output wants.
    pub async fn objects(&self, bound: &Arc<BoundSpec>, parent: Value, preview: &Preview) -> Result<Vec<Value>> {
        let seen = self.seen.lock().clone();
        let (context, reads) = seen.unwrap_or_else(|| (Context::of(bound.clone(), parent.clone()), Vec::new()));
        let (mut objects, mut wanted) = (context.live.clone(), BTreeMap::new());
        for read in &reads {
            match read {
                Read::Reference { watches, answer: Ok(listed), .. } => {
                    for cached in &listed.objects {
                        let id = cached.key.id(&watches.info);
                        objects.extend(cached.value().map(|object| (id.clone(), object)));
                        wanted.insert(id, watches.info.clone());
                    }
                }
                Read::Reference { answer: Err(error), watches, .. } => {
                    anyhow::bail!("cannot read {}, as the plugin must: {error}", watches.info.plural)
                }
                _ => {}
            }
        }
        for id in preview.objects().chain(&preview.references).map(|object| &object.id) {
            wanted.extend(
                bound
                    .watches()
                    .find(|watches| watches.info.kind == id.kind)
                    .map(|watches| (id.clone(), watches.info.clone())),
            );
        }
        for (id, info) in wanted {
            if !objects.contains_key(&id) {
                objects.extend(bound.cluster.fetch(&info, &id).await?.map(|object| (id, object)));
            }
        }
        objects.remove(&ObjectId::of(&parent));
        Ok([parent].into_iter().chain(objects.into_values()).collect())
    }

    /// What the plugin has asked about the server, and the declared kinds that it lacks.
    pub fn served(&self, bound: &BoundSpec) -> Option<Served> {
        let mut served = Served::default();
        for read in self.seen.lock().iter().flat_map(|(_, reads)| reads) {
            if let Read::Served(Ok(offer)) = read {
                let kinds = offer
                    .kinds
                    .iter()
                    .map(|(name, kinds)| (name.clone(), Vec::from_iter(kinds.iter().flatten().cloned())));
                (served.version, served.kinds) = (Some(offer.version.clone()), Some(kinds.collect()));
            }
        }
        for (api_version, kind) in bound.spec().kinds() {
            if !bound.watches().any(|watches| watches.info.api_version == api_version && watches.info.kind.kind == kind)
            {
                served.lacks.entry(api_version.into()).or_default().push(kind.into());
            }
        }
        (served != Served::default()).then_some(served)
    }
}

/// Those of the custom kinds that the Reconciler declares, as far as the user may read them.
pub async fn definitions(bound: &BoundSpec) -> Vec<Value> {
    let kinds = bound.watches().map(|watches| &watches.info).filter(|info| !info.kind.is_built_in());
    let mut found = Vec::new();
    for name in std::collections::BTreeSet::from_iter(kinds.map(|info| format!("{}.{}", info.plural, info.kind.group)))
    {
        let url = Url::group("apiextensions.k8s.io/v1").segment("customresourcedefinitions").segment(&name);
        if let Ok(Some(mut crd)) = bound.cluster.api.get::<Value>(&url).await {
            json_patch::merge(&mut crd, &serde_json::json!({"status": null, "spec": {"conversion": null}}));
            crd["metadata"] = serde_json::json!({"name": name});
            found.push(crd);
        }
    }
    found
}
