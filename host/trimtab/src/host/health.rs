//! What the host says of itself: whether it is ready and healthy, and its metrics.

use std::time::Duration;

use super::Host;
use crate::metrics::{self, Snapshot};

/// An outage shorter than this is not worth taking the admission hooks out of service.
const OUTAGE: Duration = Duration::from_secs(5);
/// Far longer than any request or pause of a watch.
const STUCK: Duration = Duration::from_secs(300);

impl Host {
    /// One Reconciler's trouble does not count, since it would stop the others' admission hooks.
    pub(super) fn why_unready(&self) -> Option<String> {
        let pulses = self.cluster.pulses();
        let untried = self
            .runners
            .lock()
            .iter()
            .find(|(_, runner)| runner.state.borrow().is_none())
            .map(|(name, _)| name.clone());
        let lease_trouble = self.options.election.as_ref().and_then(|election| election.trouble.lock().clone());
        Some(match (untried, lease_trouble) {
            _ if self.stop.is_cancelled() => "stopping".into(),
            _ if !pulses.is_empty()
                && pulses.iter().all(|pulse| pulse.cut_off.is_some_and(|since| since.elapsed() > OUTAGE)) =>
            {
                "no watch reaches the API server".into()
            }
            _ if !*self.has_reconcilers.lock() => "the Reconcilers have not been read".into(),
            (Some(name), _) => format!("starting {name}"),
            (_, Some(error))
                if self.cluster.fence.term().is_none() && matches!(error.code(), Some(401 | 403 | 404)) =>
            {
                format!("cannot use the Lease: {error}")
            }
            _ => return None,
        })
    }

    /// Only what a restart would mend.
    pub(super) fn why_unhealthy(&self) -> Option<String> {
        let has_died = self.runners.lock().values().any(|runner| runner.has_died());
        let is_stuck = self.cluster.pulses().iter().any(|pulse| pulse.tried.elapsed() > STUCK);
        (!self.stop.is_cancelled() && (has_died || is_stuck))
            .then(|| "a Reconciler or a watch has stopped working".into())
    }

    pub(super) fn metrics(&self) -> String {
        let runners = self.runners.lock();
        let snapshots = runners.iter().map(|(name, runner)| {
            let setup = (runner.setup)();
            let watches = setup.iter().flat_map(|setup| setup.revision.watches());
            Snapshot {
                name,
                metrics: &runner.metrics,
                ready: runner.state.borrow().as_ref().is_some_and(|state| state.ready),
                watches: watches
                    .map(|watches| (watches.info.kind.to_string(), watches.age(), watches.count()))
                    .collect(),
            }
        });
        metrics::encode(snapshots, self.cluster.fence.term().is_some())
    }
}
