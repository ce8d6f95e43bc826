//! Gets the modules of one Reconciler: the one that its source offers, and those that its status names.

use std::sync::Arc;

use trimtab_plugins::{Loader, Module, is_outage};
use trimtab_spec::{PluginSpec, Record, Status};

use super::readiness::NotReady;

pub struct Modules {
    loader: Arc<Loader>,
    /// Those that run. They stay loaded while the parent kind is not served, since a module from a file is not cached.
    pub loaded: Vec<Module>,
    /// Why the source is unreachable, while the module that it last offered is used.
    pub outage: Option<String>,
}

impl Modules {
    pub fn new(loader: Arc<Loader>) -> Self {
        Self { loader, loaded: Vec::new(), outage: None }
    }

    pub async fn offered(&mut self, spec: &PluginSpec, status: &Status) -> Result<(Record, Module), NotReady> {
        let error = match self.loader.offered(spec).await {
            Ok(offered) => return Ok(offered),
            Err(error) if is_outage(&error) => error,
            Err(error) => return Err(NotReady::unavailable(&error)),
        };
        // Prefer the status to the cache, which may be older than what another host has rolled out.
        let same_source =
            status.accepted_spec.as_ref().is_some_and(|accepted| accepted.plugin.demands() == spec.demands());
        let known = status.candidate.as_ref().map(|candidate| &candidate.module).or(status.plugin.as_ref());
        let last = known.filter(|_| same_source).cloned().or_else(|| self.loader.last_offered(spec));
        let mut record = last.ok_or_else(|| NotReady::unavailable(&error))?;
        record.source.config.clone_from(&spec.config);
        let module = self.recall(Some(&record)).await.ok().flatten().ok_or_else(|| NotReady::unavailable(&error))?;
        self.outage = Some(format!("{error:#}"));
        Ok((record, module))
    }

    pub async fn recall(&self, record: Option<&Record>) -> Result<Option<Module>, NotReady> {
        let Some(record) = record else { return Ok(None) };
        match self.loaded.iter().find(|module| module.digest() == record.digest) {
            Some(loaded) => Ok(Some(loaded.with_settings_of(&record.source))),
            None => self.loader.recall(record).await.map(Some).map_err(|error| NotReady::unavailable(&error)),
        }
    }

    /// Checks that an earlier module can be loaded, and passes the signature check that the spec now requires.
    pub async fn check_usable(&self, record: Option<&Record>, status: &Status) -> Result<(), NotReady> {
        // A candidate has been checked against the wanted spec, which is newer than the accepted one.
        let is_candidate = record == status.candidate.as_ref().map(|candidate| &candidate.module);
        let Some((earlier, accepted)) = record.zip(status.accepted_spec.as_ref()).filter(|_| !is_candidate) else {
            return self.recall(record).await.map(drop);
        };
        let (demands, mut source) = (&accepted.plugin, earlier.source.clone());
        source.verify = demands.verify.clone().or(source.verify);
        for (name, asset) in &mut source.assets {
            asset.verify = demands.assets.get(name).and_then(|now| now.verify.clone()).or(asset.verify.take());
        }
        let files = [(&source.verify, &source.oci)].into_iter();
        let mut files = files.chain(source.assets.values().map(|asset| (&asset.verify, &asset.oci)));
        if source == earlier.source {
            self.recall(record).await.map(drop)
        } else if files.any(|(verify, oci)| verify.is_some() && oci.is_none()) {
            Err(NotReady::invalid("it is not signed".into()))
        } else {
            self.loader.offered(&source).await.map(drop).map_err(|error| NotReady::unavailable(&error))
        }
    }
}
