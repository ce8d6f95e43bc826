//! The shapes of real clusters: objects that are no concern of the operator, and statuses that change all day.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use trimtab_testbed::{wait_for, workspace_root};

use crate::cluster::{BUNDLES, CONFIG_MAPS, Cluster, bundle, config_map, deployment};
use crate::contenders::{Contender, Programs};
use crate::report::{Comparison, compare};
use crate::run::Run;
use crate::samples::{Samples, percentile};
use crate::scenarios::usual_bundles;
use crate::{LARGE, SHARDS, usage};

const UNRELATED: usize = 1_000;
const UNRELATED_BYTES: usize = 100_000;
const WEBAPPS: usize = 100;
/// The Deployments of one parent.
const AMONG: [usize; 2] = [200, 2_000];
const CHANGES_A_SECOND: u32 = 200;
const CHURN: Duration = Duration::from_secs(30);
const PEERS: [Contender; 2] = [Contender::Trimtab, Contender::KubeRs];

pub async fn measure(programs: &Programs, rounds: usize, samples: &mut Samples) -> Result<()> {
    for round in 0..rounds {
        for (name, spec) in readers_of_config_maps(programs) {
            beside_unrelated(programs, name, spec, samples).await?;
        }
        for dependents in AMONG {
            one_status(programs, dependents, samples).await?;
        }
        for contender in PEERS.into_iter().cycle().skip(round).take(PEERS.len()) {
            churn_and_restart(programs, contender, samples).await?;
        }
        in_shards(programs, samples).await?;
    }
    Ok(())
}

fn readers_of_config_maps(programs: &Programs) -> [(&'static str, Value); 2] {
    let kind = |api_version, kind| json!({"apiVersion": api_version, "kind": kind});
    [
        (
            "webapp",
            json!({
                "resource": kind("examples.trimtab.dev/v1", "WebApp"), "plugin": {"file": programs.plugins.join("webapp.wasm")},
                "dependents": [kind("apps/v1", "Deployment"), kind("v1", "Service")],
                "references": [{"apiVersion": "v1", "kind": "ConfigMap", "nameFieldPath": ".spec.configMapRef"}],
            }),
        ),
        (
            "decorator",
            json!({
                "resource": {"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {"no": "match"}}},
                "dependents": [kind("v1", "Secret")],
            }),
        ),
    ]
}

/// Each spec needs a cluster to itself: the host would hold the second as an edit that abandons the first one's objects.
async fn beside_unrelated(programs: &Programs, name: &str, spec: Value, samples: &mut Samples) -> Result<()> {
    let mut run = Run::new(programs).await?;
    run.cluster.plane.ask(&[
        "create",
        "-f",
        &workspace_root()?.join("examples/webapp/crd.yaml").display().to_string(),
    ])?;
    wait_for("WebApps", || Ok(run.cluster.plane.ask(&["get", "webapps"]).ok()))?;
    let placed = |mut object: Value| {
        object["metadata"]["namespace"] = "default".into();
        object
    };
    let webapp = |name: String| {
        let spec = json!({"image": "app:1", "port": 8080, "configMapRef": name});
        [
            config_map(&name),
            json!({"apiVersion": "examples.trimtab.dev/v1", "kind": "WebApp", "metadata": {"name": name}, "spec": spec}),
        ]
    };
    run.cluster.create((0..WEBAPPS).flat_map(|index| webapp(format!("w{index}"))).map(placed)).await?;
    run.configure(&[spec])?;
    // The first run compiles the module and makes the dependents, so that the other two do the same work.
    for (state, count) in [("first", 0), ("alone", 0), ("beside", UNRELATED)] {
        let unrelated = |index| {
            let metadata = json!({"name": format!("unrelated{index}")});
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": "x".repeat(UNRELATED_BYTES)}})
        };
        run.cluster.create((0..count).map(unrelated).map(placed)).await?;
        run.start(vec![run.command(Contender::Trimtab)])?;
        run.await_log("running plugin")?;
        run.await_quiet().await?;
        samples.add(&format!("{name} {state}"), &[("memory", usage::peak_mebibytes(run.operators[0].id()))]);
        run.stop()?;
    }
    Ok(())
}

async fn set_status(cluster: &Cluster, name: &str, status: Value) -> Result<()> {
    let url = format!("/apis/apps/v1/namespaces/default/deployments/{name}/status");
    cluster.client.write("PATCH", &url, "application/merge-patch+json", &json!({"status": status})).await
}

/// As in a rollout that is not over.
fn progress(step: usize) -> Value {
    json!({"collisionCount": step + 1})
}

async fn one_status(programs: &Programs, dependents: usize, samples: &mut Samples) -> Result<()> {
    let mut run = Run::new(programs).await?;
    let objects = (0..dependents).map(|index| deployment(&format!("d{index}"))).collect();
    run.cluster.create([bundle("default", "b", objects)].into_iter()).await?;
    run.converge(vec![run.command(Contender::Trimtab)], 1, dependents).await?;
    let readiness = |step: usize| {
        Value::from_iter(
            ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"].map(|name| (name, (step + 1) % 2)),
        )
    };
    let sorts: [(_, _, &dyn Fn(usize) -> Value); 2] = [("idle", 1000, &progress), ("ready", 50, &readiness)];
    for (sort, count, status) in sorts {
        let (mut parents, before) = (run.cluster.client.watch(BUNDLES).await?, run.each(usage::running_seconds)[0]);
        for step in 0..count {
            set_status(&run.cluster, "d0", status(step)).await?;
            // Changes that come during a write would share the next.
            if sort == "ready" {
                parents.next().await?;
            }
        }
        run.await_quiet().await?;
        let each = (run.each(usage::running_seconds)[0] - before) * 1e3 / count as f64;
        samples.add(&format!("among {dependents}"), &[(sort, each)]);
    }
    Ok(())
}

/// Returns the CPU seconds of the busiest operator, and the writes of all.
async fn churn(run: &mut Run<'_>) -> Result<[(&'static str, f64); 2]> {
    let (before, count) = (run.each(usage::running_seconds), CHURN.as_secs() as u32 * CHANGES_A_SECOND);
    let writes = run.writes_during(async |run| {
        let (started, cluster) = (tokio::time::Instant::now(), &run.cluster);
        let change = |step: u32| async move {
            tokio::time::sleep_until(started + CHURN * step / count).await;
            set_status(cluster, &format!("b{}", step as usize % LARGE), progress(step as usize)).await
        };
        stream::iter(0..count).map(change).buffer_unordered(16).try_collect().await
    });
    let writes = writes.await? - f64::from(count);
    let used = run.each(usage::running_seconds).into_iter().zip(before).map(|(after, before)| after - before);
    Ok([("cpu", used.fold(0.0, f64::max)), ("writes", writes)])
}

/// Converges the Bundles, and notes the figures of the operator that takes most.
async fn converge(run: &mut Run<'_>, commands: Vec<Command>, subject: &str, samples: &mut Samples) -> Result<()> {
    let bare = run.bare_mebibytes(commands.len()).await?;
    run.cluster.create(usual_bundles("default", LARGE)).await?;
    run.converge(commands, LARGE, 2 * LARGE).await?;
    let most = |figure| percentile(&run.each(figure), 1.0);
    samples.add(subject, &[("converge", most(usage::cpu_seconds)), ("objects", most(usage::data_mebibytes) - bare)]);
    Ok(())
}

async fn in_shards(programs: &Programs, samples: &mut Samples) -> Result<()> {
    let mut run = Run::new(programs).await?;
    let hosts = run.hosts(SHARDS);
    converge(&mut run, hosts, "churn shard", samples).await?;
    samples.add("churn shard", &churn(&mut run).await?);
    Ok(())
}

async fn churn_and_restart(programs: &Programs, contender: Contender, samples: &mut Samples) -> Result<()> {
    let (mut run, subject) = (Run::new(programs).await?, format!("churn {}", contender.name()));
    let operator = vec![run.command(contender)];
    converge(&mut run, operator, &subject, samples).await?;
    samples.add(&subject, &churn(&mut run).await?);

    // The edit is made while the operator is down, to a parent in the middle of the list.
    run.operators.clear();
    let lists = run.cluster.seconds_to_list().await?;
    let (name, mut watch) = (format!("b{}", LARGE / 2), run.cluster.client.watch(CONFIG_MAPS).await?);
    run.cluster.drift(&name).await?;
    let started = Instant::now();
    run.start(vec![run.command(contender)])?;
    watch.await_repair(&name).await?;
    let repair = started.elapsed().as_secs_f64();
    samples.add(&subject, &[("lists", lists), ("repair", repair), ("quiet", repair + run.await_quiet().await?)]);
    Ok(())
}

pub fn table(samples: &Samples) -> String {
    let [few, many] = AMONG.map(|count| format!("among {count}"));
    let beside = |title, name| {
        Comparison::new(title, format!("{name} beside memory"), "Without them", format!("{name} alone memory"))
    };
    let among = |title: &str, sort| {
        Comparison::new(title, format!("{many} {sort}"), format!("Among {}", AMONG[0]), format!("{few} {sort}"))
    };
    let one_host = |figure| format!("churn trimtab {figure}");
    let peer = |title, figure| Comparison::new(title, one_host(figure), "kube-rs", format!("churn kube-rs {figure}"));
    let shard =
        |title: &str, figure| Comparison::new(title, format!("churn shard {figure}"), "One host", one_host(figure));
    let rows = [
        beside("Peak MiB of `webapp` beside the unrelated ConfigMaps", "webapp"),
        beside("The same for a decorator that selects none of them", "decorator"),
        among(&format!("CPU ms for a new status of one dependent {many}"), "idle"),
        among("The same where that changes the parent's `Ready`", "ready"),
        peer("CPU seconds under churn", "cpu"),
        peer("Writes under churn", "writes"),
        peer("Seconds from a restart to the repair", "repair"),
        Comparison::new("The same", one_host("repair"), "The three lists alone", one_host("lists")),
        peer("Seconds from a restart to quiet", "quiet"),
        shard(&format!("CPU seconds of the busiest of {SHARDS} shards, to converge"), "converge"),
        shard("The same under churn", "cpu"),
        shard("Its MiB for objects", "objects"),
    ];
    compare(samples, rows)
}
