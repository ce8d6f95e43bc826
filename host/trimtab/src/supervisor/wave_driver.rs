//! Takes the steps of a rollout, as changes to the status.

use std::sync::Arc;

use trimtab_cluster::Cluster;
use trimtab_controller::{BindError, Controller, Revision, Split, Step, Waves};
use trimtab_spec::Status;

use super::active_config::ActiveConfig;

#[derive(Default)]
pub struct WaveDriver {
    /// For the rollout of this ID.
    waves: Option<(Arc<str>, Waves)>,
    /// The active configuration has changed since `waves` was given its revisions.
    is_outdated: bool,
    /// A wave has failed, and there is no module to return to.
    pub is_halted: bool,
}

pub async fn for_all_shards(revision: &Revision, cluster: &Arc<Cluster>) -> Result<Revision, BindError> {
    Ok(Revision { bound: revision.bound.for_all_shards(cluster).await?, plugin: revision.plugin.clone() })
}

impl WaveDriver {
    pub fn config_changed(&mut self, active: Option<&ActiveConfig>) {
        let id = active.and_then(ActiveConfig::split).map(|split| split.id);
        if self.waves.take_if(|(known, _)| id.as_ref() != Some(known)).is_some() {
            self.is_halted = false;
        }
        self.is_outdated = true;
    }

    pub fn start_over(&mut self) {
        (self.waves, self.is_outdated) = (None, true);
    }

    /// Returns whether other parents are now to run the candidate. A standby only notices the end.
    pub async fn step(
        &mut self,
        cluster: &Arc<Cluster>,
        active: &ActiveConfig,
        status: &mut Status,
        controller: &Controller,
    ) -> bool {
        let can_run = |split: &Split| status.is_under_way() && split.new.plugin.abilities().reconciles;
        let Some(split) = active.split().filter(can_run) else { return false };
        let old = active.stable_revision();
        if self.is_outdated {
            let (old, new) = (for_all_shards(&old, cluster).await, for_all_shards(&split.new, cluster).await);
            let (Ok(old), Ok(new)) = (old, new) else { return false };
            match &mut self.waves {
                Some((_, waves)) => (waves.old, waves.new) = (old, new),
                None => self.waves = Some((split.id.clone(), Waves::new(old, new))),
            }
            self.is_outdated = false;
        }
        let Some((_, waves)) = &mut self.waves else { return false };
        let step = waves.step(&split, controller.outcomes()).await;
        self.is_halted = matches!(step, Step::Failed(_)) && active.stable.is_none();
        let mut tell = |message: String| status.candidate.iter_mut().for_each(|one| one.message.clone_from(&message));
        match step {
            Step::Done => status.finish(),
            _ if !controller.is_active() => return false,
            Step::Failed(why) if !self.is_halted => status.stop(why),
            Step::Wait(why) | Step::Failed(why) => {
                tell(why);
                return false;
            }
            Step::Next(progress) => {
                tell(String::new());
                status.rollout = Some(progress);
            }
        }
        true
    }
}
