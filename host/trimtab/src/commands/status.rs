//! `trimtab status`: the Reconcilers in the cluster, their modules and their parents.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;
use trimtab_cluster::{Api, Cluster, Connection, Key, Url, hosted};
use trimtab_plan::{GroupKind, Object, ObjectId, marks, text};
use trimtab_spec::{Phase, Progress, Reconciler, Role, Status};

use super::output::{Format, print, table};
use crate::supervisor::{NO_CRD, reconciler_url};

const POLL: Duration = Duration::from_millis(500);
/// How often `--watch` lists the parents while no Reconciler changes.
const RECOUNT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this Reconciler, with its parents that are not in sync
    name: Option<String>,
    /// Print data in place of tables
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Go on, and print again whenever something changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct Row {
    name: String,
    resource: String,
    ready: bool,
    reason: String,
    message: String,
    plugin: Option<String>,
    previous: Option<String>,
    candidate: Option<String>,
    phase: Option<Phase>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rollout: Option<Rollout>,
    /// Absent if the parents cannot be listed.
    parents: Option<usize>,
    /// Absent for a Decorator or an observer, which sets no conditions.
    unsynced: Option<Vec<Unsynced>>,
    /// Absent with `unsynced`.
    counts: Option<Counts>,
}

/// A parent is ready, waiting or failed, and may have drifted besides.
#[derive(Clone, Copy, Default, Serialize)]
struct Counts {
    ready: usize,
    waiting: usize,
    drifted: usize,
    failed: usize,
}

struct Judged {
    unsynced: Option<Unsynced>,
    is_ready: bool,
    has_drifted: bool,
}

impl Counts {
    fn of(parents: &[Judged]) -> Self {
        let count = |test: fn(&Judged) -> bool| parents.iter().filter(|parent| test(parent)).count();
        let failed = count(|parent| {
            let waits = ["NotSeen", "Waiting", "Paused", "DeletionHeld"];
            parent.unsynced.as_ref().is_some_and(|unsynced| !waits.contains(&&*unsynced.reason))
        });
        let ready = count(|parent| parent.is_ready && parent.unsynced.is_none());
        Self { ready, waiting: parents.len() - ready - failed, drifted: count(|parent| parent.has_drifted), failed }
    }
}

#[derive(Serialize)]
struct Rollout {
    wave: usize,
    updated: usize,
    total: usize,
    /// What the wave waits for.
    message: String,
}

#[derive(Serialize)]
struct Unsynced {
    parent: String,
    reason: String,
    message: String,
}

/// Every Reconciler in the cluster, or the one of this name.
pub async fn stored_reconcilers(api: &Api, name: Option<&str>) -> Result<Vec<Value>> {
    let listed = api
        .list(&reconciler_url(""), false, |object| {
            name.is_none_or(|name| object.metadata()["name"] == name).then_some(object)
        })
        .await;
    let listed =
        listed.map_err(|error| if error.code() == Some(404) { anyhow::anyhow!(NO_CRD) } else { error.into() })?;
    anyhow::ensure!(
        name.is_none() || !listed.is_empty(),
        "the cluster has no Reconciler named {}",
        name.unwrap_or_default()
    );
    Ok(listed)
}

pub async fn status(arguments: Arguments) -> Result<()> {
    let cluster = Cluster::new(Api::connect(&arguments.connection).await?);
    let read = || stored_reconcilers(&cluster.api, arguments.name.as_deref());
    let mut objects = read().await?;
    let mut shown = render(&cluster, &arguments, &objects).await?;
    print(&shown)?;
    if !arguments.watch {
        return Ok(());
    }
    let mut rendered_at = Instant::now();
    loop {
        tokio::time::sleep(POLL).await;
        let latest = read().await?;
        if latest != objects || rendered_at.elapsed() > RECOUNT {
            let text = render(&cluster, &arguments, &latest).await?;
            if text != shown {
                let separator = if matches!(arguments.output, Some(Format::Yaml)) { "---" } else { "" };
                print(&format!("{separator}\n{text}"))?;
            }
            (objects, shown, rendered_at) = (latest, text, Instant::now());
        }
    }
}

async fn render(cluster: &Cluster, arguments: &Arguments, objects: &[Value]) -> Result<String> {
    let mut rows = Vec::new();
    for object in objects {
        rows.push(describe(cluster, object).await);
    }
    // A status outlasts its host. Without the right to Leases, it is all there is to go by.
    let names = BTreeSet::from_iter(rows.iter().filter(|row| row.reason != "NotSeen").map(|row| row.name.clone()));
    if let Ok(hosted) = hosted(&cluster.api, &names).await {
        for row in rows.iter_mut().filter(|row| names.contains(&row.name) && !hosted.contains(&row.name)) {
            row.message = format!("no host renews a Lease for it; the last one said {} {}", row.reason, row.message);
            (row.ready, row.reason) = (false, "NoHost".into());
        }
    }
    if let Some(format) = arguments.output {
        return format.render(&serde_json::json!({"items": rows}));
    }
    let mut shown = table(
        "",
        [
            "NAME",
            "RESOURCE",
            "READY",
            "REASON",
            "PLUGIN",
            "CANDIDATE",
            "PARENTS",
            "SYNCED",
            "PARENTS-READY",
            "WAITING",
            "DRIFTED",
            "FAILED",
        ],
        rows.iter().map(Row::cells),
    );
    for row in rows.iter().filter(|row| !row.message.is_empty()) {
        shown += &format!("\n{}\n", text::line(&format!("{}: {}", row.name, row.message), 4096));
        let waits = row.rollout.iter().filter(|rollout| !rollout.message.is_empty() && row.ready);
        shown.extend(waits.map(|rollout| format!("  {}\n", text::line(&rollout.message, 4096))));
    }
    let unsynced = rows.iter().filter(|_| arguments.name.is_some()).flat_map(|row| row.unsynced.iter().flatten());
    let unsynced: Vec<_> = unsynced.map(|one| [one.parent.clone(), one.reason.clone(), one.message.clone()]).collect();
    if !unsynced.is_empty() {
        shown += &format!("\n{}", table("", ["PARENT", "REASON", "MESSAGE"], unsynced));
    }
    Ok(shown)
}

async fn describe(cluster: &Cluster, object: &Value) -> Row {
    let status = Status::of(object).unwrap_or_default();
    let current =
        status.conditions.first().filter(|_| object.metadata()["generation"].as_i64() == status.observed_generation);
    // The parents are those of the spec that runs, also while a newer one is held.
    let read = |spec| Reconciler::from_object(object, spec);
    let accepted = &Status::json_of(object)["acceptedSpec"];
    let reconciler = read(accepted).or_else(|_| read(&object["spec"]));
    let parents = async { list_parents(cluster, reconciler.as_ref().ok().context("invalid")?).await }.await.ok();
    let has_conditions = reconciler.is_ok_and(|one| one.spec.resource.role() == Role::Controller && !one.spec.observe);
    let rollout = status.rollout.as_deref().zip(status.candidate.as_ref()).filter(|_| status.is_under_way());
    Row {
        rollout: rollout.map(|(&Progress { wave, updated, total, .. }, candidate)| Rollout {
            wave,
            updated,
            total,
            message: candidate.message.clone(),
        }),
        name: object.metadata()["name"].text().to_owned(),
        resource: GroupKind::of(&object["spec"]["resource"]).to_string(),
        ready: current.is_some_and(|ready| ready.status == "True"),
        reason: current.map_or("NotSeen", |ready| &ready.reason).to_owned(),
        message: current.map_or("no host has acted on this version yet", |ready| &ready.message).to_owned(),
        plugin: status.plugin.map(|module| module.digest),
        previous: status.previous.map(|module| module.digest),
        phase: status.candidate.as_ref().map(|candidate| candidate.phase),
        candidate: status.candidate.map(|candidate| candidate.module.digest),
        parents: parents.as_ref().map(Vec::len),
        counts: parents.as_deref().filter(|_| has_conditions).map(Counts::of),
        unsynced: parents
            .filter(|_| has_conditions)
            .map(|all| all.into_iter().filter_map(|one| one.unsynced).collect()),
    }
}

async fn list_parents(cluster: &Cluster, reconciler: &Reconciler) -> Result<Vec<Judged>> {
    let resource = &reconciler.spec.resource;
    let served = cluster.discovery.served().await?;
    let info = served.iter().find(|info| info.kind == resource.group_kind()).context("not served")?;
    let judge = |parent: Value| {
        let synced = parent["status"]["conditions"].items().iter().find(|condition| condition["type"] == "Synced");
        let is_current = |synced: &&Value| {
            synced.get("observedGeneration").is_none_or(|seen| *seen == parent.metadata()["generation"])
        };
        let (reason, message) = synced
            .filter(is_current)
            .map_or(("NotSeen", ""), |synced| (synced["reason"].text(), synced["message"].text()));
        let entries = parent.metadata()["managedFields"].items().iter();
        let holds_conditions = |entry: &&Value| entry["fieldsV1"]["f:status"].get("f:conditions").is_some();
        let authors = Vec::from_iter(entries.filter(holds_conditions).map(|entry| entry["manager"].text()));
        let own = marks::manager(reconciler.name());
        let (reason, message) =
            match authors.iter().any(|name| name.starts_with("trimtab/")) && !authors.contains(&&*own) {
                true => ("SecondController", "its conditions are another Reconciler's; see `supersedes`"),
                false => (reason, message),
            };
        let unsynced = Unsynced {
            parent: Key::of(&ObjectId::of(&parent)).to_string(),
            reason: reason.into(),
            message: message.into(),
        };
        let holds = |kind: &str| {
            parent["status"]["conditions"].items().iter().any(|one| one["type"] == kind && one["status"] == "True")
        };
        let (unsynced, is_ready, has_drifted) =
            ((reason != "Synced").then_some(unsynced), holds("Ready"), holds("Drifted"));
        resource.selection().selects(&parent).then_some(Judged { unsynced, is_ready, has_drifted })
    };
    let mut parents = Vec::new();
    for namespace in resource.namespaces.clone().unwrap_or_else(|| vec![String::new()]) {
        parents.extend(
            cluster.api.list(&Url::collection(info, &namespace), resource.role() == Role::Decorator, judge).await?,
        );
    }
    Ok(parents)
}

impl Row {
    fn cells(&self) -> [String; 12] {
        let short = |digest: &Option<String>| digest.iter().flat_map(|digest| digest.chars().take(19)).collect();
        let count = |count: Option<usize>| count.map(|count| count.to_string()).unwrap_or_default();
        let synced = self.parents.zip(self.unsynced.as_ref()).map(|(all, unsynced)| all - unsynced.len());
        let ready = if self.ready { "True" } else { "False" }.into();
        [
            self.name.clone(),
            self.resource.clone(),
            ready,
            self.reason.clone(),
            short(&self.plugin),
            short(&self.candidate),
            count(self.parents),
            count(synced),
            count(self.counts.map(|counts| counts.ready)),
            count(self.counts.map(|counts| counts.waiting)),
            count(self.counts.map(|counts| counts.drifted)),
            count(self.counts.map(|counts| counts.failed)),
        ]
    }
}
