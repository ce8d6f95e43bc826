//! `trimtab promote` and `trimtab rollback`: put a request in the status, and wait until a host has handled it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use trimtab_cluster::{Api, Connection, WriteRequest};
use trimtab_spec::{Action, Request, Status};

use super::output::print;
use super::status::stored_reconcilers;
use crate::supervisor::reconciler_url;

const PATIENCE: Duration = Duration::from_secs(30);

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
    let target = match action {
        Action::Promote => status
            .candidate
            .as_ref()
            .map(|candidate| &candidate.module)
            .with_context(|| format!("{name} has no module that waits to be promoted")),
        Action::Rollback => status.rollback_target().with_context(|| format!("{name} has no previous module")),
    };
    let request = Request { id: jiff::Timestamp::now().to_string(), action, digest: target?.digest.clone() };
    let patch = json!({"status": {"request": request}});
    api.write(reconciler_url(&name).segment("status"), "trimtab-cli", WriteRequest::MergePatch(&patch)).await?;
    let digest = trimtab_plan::text::line(&request.digest, 100);
    if no_wait {
        return print(&format!("{name} is asked to run {digest}\n"));
    }

    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        let status = Status::of(
            &api.get::<Value>(&reconciler_url(&name)).await?.with_context(|| format!("{name} has been deleted"))?,
        )?;
        if status.handled_request.as_ref() == Some(&request.id) {
            let runs = status.plugin.is_some_and(|module| module.digest == request.digest);
            ensure!(
                runs,
                "{name} does not run {digest}: it cannot be had or verified, or is outdated; see the host's log"
            );
            return print(&format!("{name} runs {digest}\n"));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bail!("no host has answered in {PATIENCE:?}; the request stays, and the next one to run {name} follows it")
}
