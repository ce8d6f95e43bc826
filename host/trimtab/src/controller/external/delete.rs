//! Deletes a parent's resource, if that is provably the parent's own.

use std::time::{Duration, Instant};

use trimtab_plan::external::{retains, why_unproven};
use trimtab_plan::{Problem, Propagation, Reason};
use trimtab_sandbox::Level;

use super::{Hooks, now};
use crate::controller::finalize::CANNOT_TELL;
use crate::controller::reconcile::Work;

/// A deletion that the service has accepted is asked for again after this long.
const REPEAT: Duration = Duration::from_secs(60);

impl Work<'_> {
    /// Succeeds once the resource is seen to be gone, or is to stay. No mistake in a rule blocks it.
    pub async fn delete_external(&self, hooks: &Hooks<'_>, propagation: Propagation) -> Result<(), Problem> {
        let parent = &self.view.parent.object;
        if retains(parent) || propagation == Propagation::Orphan {
            return Ok(());
        }
        let Some(claim) = self.claim() else {
            self.warn("Kept", "no resource is deleted: the parent has the finalizer, but no claim of its own");
            return Ok(());
        };
        let Some(observed) = hooks.observe(parent, Some(&claim), None).await? else {
            let Some(left) = claim.may_yet_appear(now()) else { return Ok(()) };
            self.come_back(left.min(Duration::from_secs(1)));
            return Err(Reason::Waiting.because("the resource may have been created, and not show yet"));
        };
        let doubt = match why_unproven(self.policy(), hooks.description, parent, &claim, &observed) {
            _ if propagation == Propagation::Unknown => Some(CANNOT_TELL.to_owned()),
            Some(why) => Some(why.to_owned()),
            None => self.rival(hooks, &claim, Some(&claim), true).await?.map(|rival| format!("it belongs to {rival}")),
        };
        if let Some(why) = doubt {
            self.warn("Kept", &format!("the resource {} stays: {why}", claim.shown()));
            return Ok(());
        }
        if self.memory.lock().deletion_sent.is_none_or(|sent| sent.elapsed() > REPEAT) {
            self.confirm(&mut vec![parent]).await?;
            self.metrics.count_write("external");
            // A service may refuse for good only while an earlier deletion is under way.
            hooks.delete(parent, &observed).await.map_err(Problem::retried)?;
            self.memory.lock().deletion_sent = Some(Instant::now());
            self.log(Level::Info, "deleted the resource");
            if hooks.observe(parent, Some(&claim), None).await?.is_none() {
                return Ok(());
            }
        }
        self.come_back(REPEAT / 2);
        Err(Reason::Waiting.because(format!("the resource {} is being deleted", claim.shown())).retried())
    }
}
