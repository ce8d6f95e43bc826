//! Deletes a parent's resource, if that is provably the parent's own.

use std::time::{Duration, Instant};

use trimtab_contract::Level;
use trimtab_plan::external::{Contender, Purpose, retains, why_unproven};
use trimtab_plan::{Problem, Propagation, Reason};

use super::claimants::Search;
use super::claims::Claims;
use super::hooks::{Hooks, now, resource_id};
use super::rivals::rival;
use crate::plugin::External;
use crate::problems::require_whole;
use crate::reconcile::target::Clients;
use crate::report::Progress;
use crate::reporter::EventReason;
use crate::writer::Verb;

pub const CANNOT_TELL: &str = "the host cannot tell whether the parent was deleted with --cascade=orphan";
/// A deletion that the service has accepted is asked for again after this long.
const REPEAT: Duration = Duration::from_secs(60);

/// Succeeds once the resource is seen to be gone, or is to stay. No mistake in a rule blocks it.
pub async fn delete(
    clients: Clients<'_>,
    claims: &Claims<'_>,
    plugin: &dyn External,
    propagation: Propagation,
    progress: &mut Progress,
) -> Result<(), Problem> {
    require_whole(&clients.context.parent.object).map_err(|problem| progress.stop(problem))?;
    let hooks = Hooks::new(clients.context, plugin, clients.reporter);
    let deleted = delete_with(clients, claims, &hooks, propagation).await;
    progress.followup.failure_reason = hooks.failure_reason.into_inner();
    deleted.map_err(|problem| progress.stop(problem))
}

async fn delete_with(
    clients: Clients<'_>,
    claims: &Claims<'_>,
    hooks: &Hooks<'_>,
    propagation: Propagation,
) -> Result<(), Problem> {
    let Clients { context, sender, reporter, schedule, deleter, .. } = clients;
    let parent = &context.parent.object;
    if retains(parent) || propagation == Propagation::Orphan {
        return Ok(());
    }
    let Some(claim) = claims.current() else {
        let message = "no resource is deleted: the parent has the finalizer, but no claim of its own";
        reporter.warn(EventReason::Kept, message.into());
        return Ok(());
    };
    let Some(observed) = hooks.observe(parent, Some(&claim), None).await? else {
        let Some(left) = claim.may_yet_appear(now()) else { return Ok(()) };
        schedule.after(left.min(Duration::from_secs(1)));
        return Err(Reason::Waiting.because("the resource may have been created, and not show yet"));
    };
    let contender = Contender { parent, wanted: &claim, held: Some(&claim), purpose: Purpose::Delete };
    let doubt = match why_unproven(context.policy(), hooks.description, parent, &claim, &observed) {
        _ if propagation == Propagation::Unknown => Some(CANNOT_TELL.to_owned()),
        Some(why) => Some(why.to_owned()),
        None => rival(hooks, contender, true, Search::Confirmed).await?.map(|belongs| format!("it {belongs}")),
    };
    if let Some(why) = doubt {
        reporter.warn(EventReason::Kept, format!("the resource {} stays: {why}", claim.shown()));
        return Ok(());
    }
    if claims.memory.lock().deletion_sent.is_none_or(|sent| sent.elapsed() > REPEAT) {
        deleter.confirmer.confirm(&mut vec![parent]).await?;
        if !sender.writer.permits(&resource_id(&context.parent.id), Verb::Delete) {
            return Ok(());
        }
        // Even a refusal that the plugin calls final may only mean that an earlier deletion is under way.
        hooks.delete(parent, &observed).await.map_err(Problem::retried)?;
        claims.memory.lock().deletion_sent = Some(Instant::now());
        reporter.log(Level::Info, "deleted the resource");
        if hooks.observe(parent, Some(&claim), None).await?.is_none() {
            return Ok(());
        }
    }
    schedule.after(REPEAT / 2);
    Err(Reason::Waiting.because(format!("the resource {} is being deleted", claim.shown())).retried())
}
