//! Runs the Reconcilers in files, and follows changes to those files.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::Value;
use trimtab_plugins::FileWatch;
use trimtab_spec::{Reconciler, read_file};

use super::handle::ReconcilerHandle;
use super::reconcilers::Supervisor;
use super::status_writer::reconciler_url;
use super::wanted::Wanted;
use super::writers::Writers;
use crate::whitebox::Config;

/// A script may write a file in several steps, and close it after each.
const AFTER_SHRINKING: Duration = Duration::from_secs(5);

pub struct Files {
    /// The files of Reconcilers, then the Whitebox configuration, which is read only once.
    paths: Vec<PathBuf>,
    followed: usize,
    watch: FileWatch,
    /// The last valid contents of each file.
    contents: Vec<Vec<Reconciler>>,
}

impl Files {
    pub fn read(paths: &[PathBuf], config: Option<&Config>) -> Result<Self> {
        let watch = FileWatch::new(paths.to_vec());
        let contents = paths.iter().map(|path| read_file(path)).collect::<Result<_>>()?;
        let mut files = Self { paths: paths.to_vec(), followed: paths.len(), watch, contents };
        files.paths.extend(config.map(|config| config.path.clone()));
        files.contents.extend(config.map(|config| config.reconcilers.clone()));
        files.check_names(&files.contents)?;
        Ok(files)
    }

    pub fn reconcilers(&self) -> Vec<Reconciler> {
        self.contents.concat()
    }

    /// Ends only if a Reconciler is refused at the start.
    pub async fn run(mut self, supervisor: &Arc<Supervisor>) -> Result<()> {
        let mut writers = Writers::new();
        writers.closed(&self.paths).await;
        self.check_cluster(supervisor, &self.contents).await?;
        self.hand_over(supervisor, true);
        for (path, reconciler) in self.each(&self.contents) {
            let Some(mut state) = supervisor.handles.lock().get(reconciler.name()).map(|handle| handle.state.clone())
            else {
                continue;
            };
            let state = state.wait_for(Option::is_some).await?.clone();
            if let Some(refusal) = state.filter(|state| state.reason.is_refusal()) {
                bail!("{}: Reconciler {}: {}: {}", path.display(), reconciler.name(), refusal.reason, refusal.message);
            }
        }
        let mut whole = self.watch.sizes();
        loop {
            self.watch.changed().await;
            writers.closed(&self.paths[..self.followed]).await;
            let has_shrunk = |(was, is): (&Option<(u64, u64)>, _)| {
                was.zip(is).is_some_and(|(was, is): (_, (u64, u64))| was.0 == is.0 && is.1 < was.1)
            };
            if !self.watch.has_changed() && whole.iter().zip(self.watch.sizes()).any(has_shrunk) {
                tracing::info!("a file has become shorter, and is read once it has stayed so for {AFTER_SHRINKING:?}");
                let deadline = tokio::time::Instant::now() + AFTER_SHRINKING;
                while !self.watch.has_changed() && tokio::time::Instant::now() < deadline {
                    tokio::time::sleep(AFTER_SHRINKING / 25).await;
                }
            }
            if self.watch.has_changed() {
                continue;
            }
            let read = self.reread(supervisor).await;
            if self.watch.has_changed() {
                continue;
            }
            match read {
                Ok(contents) => (self.contents, whole) = (contents, self.watch.sizes()),
                Err(error) => tracing::error!("{error:#}; the last good version runs on"),
            }
            self.hand_over(supervisor, false);
        }
    }

    /// Reads all the files, since a Reconciler may be moving from one to another.
    async fn reread(&self, supervisor: &Supervisor) -> Result<Vec<Vec<Reconciler>>> {
        let mut contents = self.contents.clone();
        // Stdin and pipes can be read only once.
        for (path, contents) in self
            .paths
            .iter()
            .zip(&mut contents)
            .take(self.followed)
            .filter(|(path, _)| path.is_file() || !(path.exists() || *path == "-"))
        {
            match read_file(path) {
                Ok(read) => *contents = read,
                Err(error) => tracing::error!("{error:#}; the last good version runs on"),
            }
        }
        self.check_names(&contents)?;
        self.check_cluster(supervisor, &contents).await?;
        Ok(contents)
    }

    fn hand_over(&self, supervisor: &Arc<Supervisor>, at_start: bool) {
        let scopes = self.contents.iter().flatten().filter_map(trimtab_controller::external_scope);
        *supervisor.shared.cluster.external_scopes.lock() = scopes.collect();
        let mut handles = supervisor.handles.lock();
        let mut previous = std::mem::take(&mut *handles);
        for reconciler in self.contents.iter().flatten() {
            let (name, wanted) = (reconciler.name(), Wanted::FromFile(Arc::new(reconciler.clone())));
            if !supervisor
                .shared
                .options
                .selector
                .matches(|key| reconciler.metadata.labels.get(key).map(String::as_str))
            {
                previous.remove(name).inspect(|handle| handle.want(Wanted::Elsewhere));
                continue;
            }
            let handle = previous
                .remove(name)
                .unwrap_or_else(|| ReconcilerHandle::start(&supervisor.shared, name, wanted.clone(), None, at_start));
            handle.want(wanted);
            handles.insert(name.to_owned(), handle);
        }
        previous.values().for_each(|removed| removed.want(Wanted::Removed));
        *supervisor.has_reconcilers.lock() = true;
    }

    fn each<'f>(&'f self, contents: &'f [Vec<Reconciler>]) -> Vec<(&'f PathBuf, &'f Reconciler)> {
        self.paths
            .iter()
            .zip(contents)
            .flat_map(|(path, all)| all.iter().map(move |reconciler| (path, reconciler)))
            .collect()
    }

    fn check_names(&self, contents: &[Vec<Reconciler>]) -> Result<()> {
        let mut homes = HashMap::new();
        for (path, reconciler) in self.each(contents) {
            if let Some(other) = homes.insert(reconciler.name(), path) {
                bail!("{} and {} both have a Reconciler named {}", other.display(), path.display(), reconciler.name());
            }
        }
        Ok(())
    }

    async fn check_cluster(&self, supervisor: &Supervisor, contents: &[Vec<Reconciler>]) -> Result<()> {
        for (path, reconciler) in self.each(contents) {
            let url = reconciler_url(reconciler.name());
            let is_new = !supervisor.handles.lock().contains_key(reconciler.name());
            // Errors are ignored, so that a host that runs files needs no right to read Reconcilers.
            if is_new && let Ok(Some(_)) = supervisor.shared.cluster.api.get::<Value>(&url).await {
                bail!(
                    "{}: the cluster has a Reconciler named {} too, and the two would prune each other's objects",
                    path.display(),
                    reconciler.name()
                );
            }
        }
        Ok(())
    }
}
