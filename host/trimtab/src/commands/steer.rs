//! `trimtab promote` and `trimtab rollback`: put a request in the status, and wait until a host has handled it.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_cluster::{Api, Connection, WriteRequest};
use trimtab_spec::{Action, Phase, Request, Status};

use super::output::print;
use super::status::stored_reconcilers;
use super::waiting::Patience;
use crate::supervisor::reconciler_url;

const PATIENCE: Patience = Patience::seconds(30);

#[derive(clap::Args)]
pub struct Arguments {
    /// A Reconciler in the cluster
    name: String,
    /// Leave the request and return, without waiting for a host
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn steer(action: Action, Arguments { name, no_wait, connection }: Arguments) -> Result<()> {
    let api = Api::connect(&connection).await?;
    let status = Status::of(&stored_reconcilers(&api, Some(&name)).await?[0])?;
    // One promotion lets one thing go: that which the Reconciler's condition names first.
    let lifts_brake = action == Action::Promote && status.phase() != Some(Phase::Held);
    let held = Vec::from_iter(status.held_deletions.values().filter(|_| lifts_brake));
    let target = match action {
        Action::Promote if !held.is_empty() => {
            status.plugin.as_ref().or(status.candidate.as_ref().map(|one| &one.module)).context("no module runs")
        }
        Action::Promote => status
            .candidate
            .as_ref()
            .map(|candidate| &candidate.module)
            .with_context(|| format!("{name} has no module that waits to be promoted, and holds no deletions")),
        Action::Rollback => status.rollback_target().with_context(|| format!("{name} has no previous module")),
    };
    let deletions = Vec::from_iter(held.iter().map(|held| held.approval.clone()));
    let request = Request { id: jiff::Timestamp::now().to_string(), action, digest: target?.digest.clone(), deletions };
    let mut patch = json!({"status": {"request": request}});
    // A merge patch would otherwise keep those of an earlier request.
    patch["status"]["request"]["deletions"] = json!(Some(&request.deletions).filter(|all| !all.is_empty()));
    api.write(reconciler_url(&name).segment("status"), "trimtab-cli", WriteRequest::MergePatch(&patch)).await?;
    let digest = trimtab_plan::text::line(&request.digest, 100);
    let lifted =
        String::from_iter(held.iter().map(|held| format!("  {}\n", trimtab_plan::text::line(&held.message, 4096))));
    if no_wait {
        let what = if held.is_empty() { format!("run {digest}") } else { "let these go:".into() };
        return print(&format!("{name} is asked to {what}\n{lifted}"));
    }

    let read = async || {
        Status::of(
            &api.get::<Value>(&reconciler_url(&name)).await?.with_context(|| format!("{name} has been deleted"))?,
        )
    };
    let unanswered = format!("a host to answer; the request stays, and the next one to run {name} follows it");
    PATIENCE
        .until(async || Ok((read().await?.handled_request.as_ref() != Some(&request.id)).then(|| unanswered.clone())))
        .await?;
    let status = read().await?;
    if !held.is_empty() {
        return print(&format!("{name} lets these go:\n{lifted}"));
    }
    if action == Action::Promote && status.phase() == Some(Phase::RollingOut) {
        return print(&format!("{name} gives {digest} to the other parents in waves\n"));
    }
    let runs = status.plugin.is_some_and(|module| module.digest == request.digest);
    ensure!(runs, "{name} does not run {digest}: it cannot be had or verified, or is outdated; see the host's log");
    print(&format!("{name} runs {digest}\n"))
}
