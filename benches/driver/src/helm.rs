//! Releases of one chart, under the `helm` plugin and under an operator of the Operator SDK's design.

use std::collections::HashSet;
use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_testbed::{build_helm_plugin, go, run, wait_for, workspace_root};

use crate::cluster::first_field;
use crate::contenders::{Contender, Programs};
use crate::report::{Comparison, compare};
use crate::run::Run;
use crate::samples::{Samples, percentile};
use crate::usage;

const RELEASES: usize = 200;
const DRIFTS: usize = 20;
const SHOPS: &str = "/apis/examples.trimtab.dev/v1/namespaces/default/shops";
const CONTENDERS: [&str; 2] = ["trimtab", "peer"];
const KINDS: [(&str, &str); 5] =
    [("apps/v1", "Deployment"), ("v1", "ConfigMap"), ("v1", "Service"), ("v1", "ServiceAccount"), ("v1", "Secret")];

pub async fn measure(programs: &Programs, rounds: usize, samples: &mut Samples) -> Result<()> {
    let (module, peer) = (build_helm_plugin()?, programs.workshop.join("helm-operator"));
    run(go()?.args(["build", "-o"]).arg(&peer).arg("./helm").current_dir(programs.sources.join("controller-runtime")))?;
    let chart = programs.sources.join("helm-chart");
    for name in (0..rounds).flat_map(|round| [CONTENDERS[round % 2], CONTENDERS[(round + 1) % 2]]) {
        let (mut run, subject) = (Run::new(programs).await?, format!("helm {name}"));
        let project = run.command(Contender::Trimtab);
        let within = |program: &std::ffi::OsStr| {
            let mut command = Command::new(program);
            command.envs(project.get_envs().filter_map(|(name, value)| Some((name, value?))));
            command
        };
        let mut reconciler = example("reconciler.yaml")?;
        reconciler["spec"]["plugin"] = json!({"file": module, "assets": {"chart": {"file": chart}}});
        reconciler["spec"]["dependents"] =
            KINDS.map(|(version, kind)| json!({"apiVersion": version, "kind": kind})).into();
        fs::write(run.folder.join("reconciler.json"), reconciler.to_string())?;
        if name == "trimtab" {
            let before = usage::cpu_seconds(std::process::id());
            ensure!(within(project.get_program()).args(["plugin", "inspect"]).arg(&module).output()?.status.success());
            samples.add(&subject, &[("compile", usage::cpu_seconds(std::process::id()) - before)]);
        }
        let start = |run: &mut Run<'_>| {
            let mut other = within(peer.as_os_str());
            other.arg(&chart);
            run.start(vec![if name == "trimtab" { run.command(Contender::Trimtab) } else { other }])
        };
        add_parents(&run).await?;

        let (before, mut watch) = (run.cluster.writes().await?[0], run.cluster.client.watch(SHOPS).await?);
        let mut seconds = Vec::new();
        for generation in [1, 2] {
            let (started, mut done) = (Instant::now(), HashSet::new());
            if generation == 1 {
                start(&mut run)?
            } else {
                edit_values(&run).await?
            }
            while done.len() < RELEASES {
                let event = watch.next().await.with_context(|| run.operators[0].log())?;
                let is_done = event.contains(&format!(r#""observedGeneration":{generation}"#));
                done.extend(first_field(&event, "uid").filter(|_| is_done).map(str::to_owned));
            }
            seconds.push(started.elapsed().as_secs_f64());
            run.await_quiet().await?;
        }
        let (id, writes) = (run.operators[0].id(), run.cluster.writes().await?[0] - before - RELEASES as f64);
        let (cpu, memory) = (usage::cpu_seconds(id), usage::peak_mebibytes(id));
        let upgraded = run.cluster.client.get("/apis/apps/v1/deployments").await?.matches("example.com/web:2").count();
        ensure!(upgraded == RELEASES, "{upgraded} of {RELEASES} Deployments are upgraded");
        let drift = percentile(&run.cluster.repair_times((0..DRIFTS).map(|index| format!("r{index}"))).await?, 0.5);
        let restart = run.writes_during(async |run| start(run)).await?;
        let figures =
            [("install", seconds[0]), ("upgrade", seconds[1]), ("writes", writes), ("cpu", cpu), ("memory", memory)];
        samples.add(&subject, &[&figures[..], &[("drift", drift), ("restart", restart)]].concat());
    }
    Ok(())
}

fn example(name: &str) -> Result<Value> {
    Ok(serde_saphyr::from_str(&fs::read_to_string(workspace_root()?.join("examples/helm").join(name))?)?)
}

async fn add_parents(run: &Run<'_>) -> Result<()> {
    let mut crd = example("crd.yaml")?;
    let fields = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    fields["spec"]["properties"] = json!({});
    fields["status"]["properties"]["manifest"] = json!({"type": "string"});
    run.cluster.create([crd].into_iter()).await?;
    let schema = || run.cluster.plane.ask(&["get", "--raw", "/openapi/v3/apis/examples.trimtab.dev/v1"]);
    wait_for("the CRD", || Ok(schema().ok().filter(|schema| schema.contains("Shop"))))?;
    let parent = |index| {
        let metadata = json!({"namespace": "default", "name": format!("r{index}")});
        json!({"apiVersion": "examples.trimtab.dev/v1", "kind": "Shop", "metadata": metadata, "spec": {}})
    };
    run.cluster.create((0..RELEASES).map(parent)).await
}

async fn edit_values(run: &Run<'_>) -> Result<()> {
    for index in 0..RELEASES {
        let edit = json!({"spec": {"image": {"tag": "2"}}});
        run.cluster.client.write("PATCH", &format!("{SHOPS}/r{index}"), "application/merge-patch+json", &edit).await?;
    }
    Ok(())
}

pub fn table(samples: &Samples) -> String {
    let rows = [
        ("install", "Seconds to install"),
        ("upgrade", "Seconds to upgrade"),
        ("writes", "Writes for both"),
        ("cpu", "CPU seconds for both"),
        ("memory", "Peak MiB"),
        ("drift", "Drift repair, ms"),
        ("restart", "Writes after a restart"),
    ];
    let rows = rows.map(|(measure, title)| {
        let [ours, theirs] = CONTENDERS.map(|name| format!("helm {name} {measure}"));
        Comparison::new(title, ours, "The peer", theirs)
    });
    let compiling = samples.shown("helm trimtab compile");
    format!("{}\nCPU seconds to compile the module, once: {compiling}.\n", compare(samples, rows))
}
