//! The specs and the modules that a Reconciler runs now.

use std::sync::Arc;

use trimtab_controller::{BoundSpec, ControllerConfig, NoPlugin, Plugin, Revision, Split};
use trimtab_plugins::Module;
use trimtab_spec::{Phase, Progress};

#[derive(Clone)]
pub struct ActiveConfig {
    pub bound: Arc<BoundSpec>,
    /// Absent if the only module is a candidate or cannot be loaded.
    pub stable: Option<Module>,
    pub candidate: Option<ActiveCandidate>,
    /// Whether the stable module has a `finalize` hook. This is known even if the module is not loaded.
    pub finalizes: bool,
}

/// A candidate that some parents run.
#[derive(Clone)]
pub struct ActiveCandidate {
    pub bound: Arc<BoundSpec>,
    /// Absent if it cannot be loaded.
    pub module: Option<Module>,
    pub phase: Phase,
    pub progress: Arc<Progress>,
    /// Names the module with its spec.
    pub approval: String,
}

impl ActiveConfig {
    pub fn for_controller(&self, brakes: bool) -> ControllerConfig {
        ControllerConfig { stable: self.stable_revision(), split: self.split(), brakes }
    }

    pub fn stable_revision(&self) -> Revision {
        Revision { bound: self.bound.clone(), plugin: self.plugin(self.stable.clone()) }
    }

    pub fn split(&self) -> Option<Split> {
        let ActiveCandidate { bound, module, phase, progress, approval } = self.candidate.clone()?;
        let id = format!("{approval} {phase:?} {} {}", self.stable.is_some(), module.is_some()).into();
        Some(Split { new: Revision { bound, plugin: self.plugin(module) }, phase, progress, id })
    }

    fn plugin(&self, module: Option<Module>) -> Arc<dyn Plugin> {
        match module {
            Some(module) => Arc::new(module),
            None => Arc::new(NoPlugin { finalizes: self.finalizes }),
        }
    }

    /// The stable one first.
    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.stable.iter().chain(self.candidate.iter().flat_map(|candidate| &candidate.module))
    }

    pub fn bounds(&self) -> impl Iterator<Item = &Arc<BoundSpec>> {
        [&self.bound].into_iter().chain(self.candidate.iter().map(|candidate| &candidate.bound))
    }

    /// A log message about the main difference from an earlier configuration, if there is one. The message is empty
    /// if the Reconciler's condition tells of that difference.
    pub fn change_from(&self, old: Option<&Self>) -> Option<String> {
        let digest = |active: &Self| active.stable.as_ref().map(|module| module.digest().to_owned());
        let rollout = |active: &Self| active.split().map(|split| (split.id, split.progress));
        Some(match (old, old.and_then(digest), digest(self)) {
            (_, None, Some(new)) => format!("running plugin {new}"),
            (_, Some(old), Some(new)) if old != new => format!("swapped plugin {old} for {new}"),
            (None, ..) if self.candidate.is_some() => String::new(),
            (None, ..) | (_, Some(_), None) => "running no plugin; only finalizers run".into(),
            (Some(old), ..) if old.bound.spec() != self.bound.spec() || old.stable != self.stable => "reloaded".into(),
            (Some(old), ..) if rollout(old) != rollout(self) => String::new(),
            (Some(old), ..) if !old.bounds().zip(self.bounds()).all(|(old, new)| old.has_kinds_of(new)) => {
                "a kind that it uses has changed".into()
            }
            _ => return None,
        })
    }
}
