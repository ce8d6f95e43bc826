//! The shapes of real clusters: objects that are no concern of the operator, and statuses that change all day.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use trimtab_testbed::{wait_for, workspace_root};

use crate::cluster::{CONFIG_MAPS, Cluster, bundle, config_map, deployment};
use crate::contenders::{Contender, Programs};
use crate::run::Run;
use crate::samples::{Samples, rounded};
use crate::scenarios::usual_bundles;
use crate::{LARGE, usage};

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
        beside_unrelated(programs, samples).await?;
        for dependents in AMONG {
            one_status(programs, dependents, samples).await?;
        }
        for contender in PEERS.into_iter().cycle().skip(round).take(PEERS.len()) {
            churn_and_restart(programs, contender, samples).await?;
        }
    }
    Ok(())
}

async fn beside_unrelated(programs: &Programs, samples: &mut Samples) -> Result<()> {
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
    let kind = |api_version, kind| json!({"apiVersion": api_version, "kind": kind});
    let specs = [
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
    ];
    // The first run compiles the modules and makes the dependents, so that the other two do the same work.
    for (state, count) in [("first", 0), ("alone", 0), ("beside", UNRELATED)] {
        let unrelated = |index| {
            let metadata = json!({"name": format!("unrelated{index}")});
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": "x".repeat(UNRELATED_BYTES)}})
        };
        run.cluster.create((0..count).map(unrelated).map(placed)).await?;
        for (name, spec) in &specs {
            run.operators.clear();
            run.configure(std::slice::from_ref(spec))?;
            run.start(vec![run.command(Contender::Trimtab)])?;
            run.await_log("running plugin")?;
            run.await_quiet().await?;
            samples.add(&format!("{name} {state}"), &[("memory", usage::peak_mebibytes(run.operators[0].id()))]);
        }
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
    let sorts: [(_, _, &dyn Fn(usize) -> Value); 2] = [("idle", 1000, &progress), ("ready", 10, &readiness)];
    for (sort, count, status) in sorts {
        let before = usage::cpu_seconds(run.operators[0].id());
        for step in 0..count {
            set_status(&run.cluster, "d0", status(step)).await?;
            // Changes that come during a reconcile would share the next.
            if sort == "ready" {
                run.await_quiet().await?;
            }
        }
        run.await_quiet().await?;
        let each = (usage::cpu_seconds(run.operators[0].id()) - before) * 1e3 / count as f64;
        samples.add(&format!("among {dependents}"), &[(sort, each)]);
    }
    Ok(())
}

async fn churn_and_restart(programs: &Programs, contender: Contender, samples: &mut Samples) -> Result<()> {
    let mut run = Run::new(programs).await?;
    run.cluster.create(usual_bundles("default", LARGE)).await?;
    run.converge(vec![run.command(contender)], LARGE, 2 * LARGE).await?;

    let (before, count) = (usage::cpu_seconds(run.operators[0].id()), CHURN.as_secs() as u32 * CHANGES_A_SECOND);
    let writes = run.writes_during(async |run| {
        let (started, cluster) = (tokio::time::Instant::now(), &run.cluster);
        let change = |step: u32| async move {
            tokio::time::sleep_until(started + CHURN * step / count).await;
            set_status(cluster, &format!("b{}", step as usize % LARGE), progress(step as usize)).await
        };
        stream::iter(0..count).map(change).buffer_unordered(16).try_collect().await
    });
    let writes = writes.await? - f64::from(count);
    let cpu = usage::cpu_seconds(run.operators[0].id()) - before;

    // The edit is made while the operator is down, to a parent in the middle of the list.
    run.operators.clear();
    let (name, mut watch) = (format!("b{}", LARGE / 2), run.cluster.client.watch(CONFIG_MAPS).await?);
    run.cluster.drift(&name).await?;
    let started = Instant::now();
    run.start(vec![run.command(contender)])?;
    watch.await_repair(&name).await?;
    let repair = started.elapsed().as_secs_f64();
    run.await_quiet().await?;
    // The last second was the quiet one.
    let figures =
        [("cpu", cpu), ("writes", writes), ("repair", repair), ("quiet", started.elapsed().as_secs_f64() - 1.0)];
    samples.add(&format!("churn {}", contender.name()), &figures);
    Ok(())
}

pub fn table(samples: &Samples) -> String {
    let [few, many] = AMONG.map(|count| format!("among {count}"));
    let beside = |name| [format!("{name} beside memory"), "Without them".into(), format!("{name} alone memory")];
    let among = |sort| [format!("{many} {sort}"), format!("Among {}", AMONG[0]), format!("{few} {sort}")];
    let peers = |figure| [format!("churn trimtab {figure}"), "kube-rs".into(), format!("churn kube-rs {figure}")];
    let rows = [
        ("Peak MiB of `webapp` beside the unrelated ConfigMaps".to_owned(), beside("webapp")),
        ("The same for a decorator that selects none of them".into(), beside("decorator")),
        (format!("CPU ms for a new status of one dependent {many}"), among("idle")),
        ("The same where that changes whether it is ready".into(), among("ready")),
        ("CPU seconds under churn".into(), peers("cpu")),
        ("Writes under churn".into(), peers("writes")),
        ("Seconds from a restart to the repair".into(), peers("repair")),
        ("Seconds from a restart to quiet".into(), peers("quiet")),
    ];
    let row = |(title, [ours, baseline, theirs]): (String, [String; 3])| {
        let ratio = rounded(samples.ratio(&ours, &theirs));
        format!("| {title} | {} | {baseline} | {} | {ratio} |\n", samples.shown(&ours), samples.shown(&theirs))
    };
    format!(
        "On {}. Rounds: {}.\n\n| Measure | trimtab | Compared with | Its figure | Ratio |\n|---|---|---|---|---|\n{}",
        usage::hardware(),
        samples.count("churn trimtab cpu"),
        String::from_iter(rows.map(row))
    )
}
