//! Finds the module that converts a Reconciler's kind.
//!
//! The Reconciler's own watches may need it, so this waits for none of them, nor for a trial or a Lease.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::Mutex;
use trimtab_plugins::{Converter, Loader};
use trimtab_spec::{Reconciler, Status};

use super::reconcilers::Supervisor;

/// How long a module that was loaded only to convert is used, or its failure repeated, before its source is asked again.
const FRESH: Duration = Duration::from_secs(5);

type Found = Result<Converter, String>;

/// Locked while it loads, so that requests wait for one load.
#[derive(Clone, Default)]
pub struct Loaded(Arc<Mutex<Option<(Instant, Found)>>>);

impl Supervisor {
    /// That of the running module. If that has none, as when a second version is new, that of the one which the source
    /// offers, since even a held one is better than a kind that no one can read. `None` if there is no such Reconciler.
    pub async fn converter(&self, name: &str) -> Option<Found> {
        let (active, wanted, object, Loaded(loaded)) = {
            let handles = self.handles.lock();
            let handle = handles.get(name)?;
            (handle.active(), handle.wanted.borrow().clone(), handle.object.borrow().clone(), handle.converter.clone())
        };
        let running = active.as_ref().and_then(|active| Some((active.stable.as_ref()?, &active.bound.reconciler)));
        if let Some(converter) = running.and_then(|(module, reconciler)| Converter::new(module, reconciler)) {
            // Otherwise a module that is no longer needed would stay in memory.
            drop(loaded.try_lock().map(|mut loaded| loaded.take()));
            return Some(Ok(converter));
        }
        let (loader, object) = (self.shared.loader.clone(), running.is_none().then_some(object));
        // A compile goes on when the server gives up its request.
        let load = tokio::spawn(async move {
            let mut loaded = loaded.lock().await;
            if let Some((_, known)) = loaded.as_ref().filter(|(at, _)| at.elapsed() < FRESH) {
                return known.clone();
            }
            let found = match (load(&loader, wanted.reconciler(), object.as_deref()).await, loaded.take()) {
                (Err(_), Some((_, Ok(last)))) => Ok(last),
                (found, _) => found,
            };
            loaded.insert((Instant::now(), found)).1.clone()
        });
        Some(load.await.unwrap_or_else(|error| Err(error.to_string())))
    }
}

/// `starting` is the object in the cluster, while the module that its status names does not run here yet.
async fn load(loader: &Loader, wanted: Option<Arc<Reconciler>>, starting: Option<&Value>) -> Found {
    let running = starting.and_then(|object| {
        let accepted = Reconciler::from_object(object, &Status::json_of(object)["acceptedSpec"]).ok()?;
        Some((Status::of(object).ok()?.plugin?, accepted))
    });
    if let Some((record, accepted)) = running
        && let Ok(module) = loader.recall(&record).await
        && let Some(converter) = Converter::new(&module, &accepted)
    {
        return Ok(converter);
    }
    let wanted = wanted.ok_or("the Reconciler's spec is not valid")?;
    let offered = async {
        loader.check(&wanted.spec.plugin)?;
        loader.offered(&wanted.spec.plugin).await
    };
    // Whoever can reach the port reads this, and the Reconciler's condition has the details.
    let (_, module) = offered.await.map_err(|_| "the Reconciler's plugin cannot be loaded")?;
    Converter::new(&module, &wanted).ok_or_else(|| "the Reconciler's plugin does not export convert".into())
}
