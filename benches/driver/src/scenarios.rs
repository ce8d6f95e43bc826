//! What is measured on the API server. Each run has a fresh one.

use std::collections::HashSet;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;
use trimtab_testbed::{Process, Scratch, wait_for};

use crate::cluster::{BUNDLES, Cluster, bundle, config_map, deployment, first_field};
use crate::contenders::{Contender, Programs};
use crate::samples::{Samples, percentile};
use crate::{LARGE, SMALL, usage};

const DRIFTS: usize = 200;

pub struct Run<'p> {
    programs: &'p Programs,
    pub operators: Vec<Process>,
    pub cluster: Cluster,
    pub folder: Scratch,
    peak: f64,
}

fn usual_bundles(namespace: &str, count: usize) -> impl Iterator<Item = Value> {
    (0..count)
        .map(|index| format!("b{index}"))
        .map(|name| bundle(namespace, &name, vec![deployment(&name), config_map(&name)]))
}

pub async fn converge(programs: &Programs, contender: Contender, parents: usize, samples: &mut Samples) -> Result<()> {
    let (mut run, subject) = (Run::new(programs).await?, format!("{} {parents}", contender.name()));
    run.cluster.create(usual_bundles("default", parents)).await?;
    samples.add(&subject, &run.converge(vec![run.command(contender)], parents, 2 * parents).await?);
    let is_trimtab = contender == Contender::Trimtab;
    if matches!(contender, Contender::Floor | Contender::MarkedFloor) || (parents >= LARGE && !is_trimtab) {
        return Ok(());
    }
    let names = |from: usize| (from..from + DRIFTS).map(move |index| format!("b{}", index % parents));
    let times = run.cluster.repair_times(names(0)).await?;
    samples.add(&subject, &[("drift", percentile(&times, 0.5)), ("drift-p99", percentile(&times, 0.99))]);

    let restart = run.writes_during(async |run| run.start(vec![run.command(contender)])).await?;
    samples.add(&subject, &[("restart", restart)]);
    if is_trimtab {
        let rest = run.writes_during(async |_| Ok(())).await?;
        let swap = run.writes_during(async |run| {
            fs::write(run.folder.join("0.wasm"), run.module(1000)?)?;
            run.await_log("swapped plugin")
        });
        let swap = swap.await?;
        // Shorter than one pass takes, so the resync never ends.
        run.configure(&[json!({"resyncPeriod": "1s"})])?;
        run.await_log("reloaded")?;
        let before = run.cluster.writes().await?[0];
        let times = run.cluster.repair_times(names(DRIFTS)).await?;
        let resync = run.cluster.writes().await?[0] - before - 2.0 * DRIFTS as f64;
        samples.add(
            &subject,
            &[("rest", rest), ("swap", swap), ("resync", resync), ("busy-p99", percentile(&times, 0.99))],
        );
    }
    Ok(())
}

pub async fn among_unrelated(programs: &Programs, samples: &mut Samples) -> Result<()> {
    let mut run = Run::new(programs).await?;
    let unrelated = (0..LARGE).map(|index| {
        let metadata = json!({"namespace": "default", "name": format!("unrelated{index}")});
        json!({"apiVersion": "v1", "kind": (["Secret", "ConfigMap"][index % 2]), "metadata": metadata, "data": {"text": "YWJj".repeat(256)}})
    });
    run.cluster.create(unrelated.chain(usual_bundles("default", SMALL))).await?;
    samples.add("unrelated", &run.converge(vec![run.command(Contender::Trimtab)], SMALL, 2 * SMALL).await?);
    Ok(())
}

pub async fn one_parent(programs: &Programs, dependents: usize, samples: &mut Samples) -> Result<()> {
    let mut run = Run::new(programs).await?;
    run.cluster
        .create(
            [bundle("default", "b", (0..dependents).map(|index| config_map(&format!("c{index}"))).collect())]
                .into_iter(),
        )
        .await?;
    samples.add(
        &format!("dependents {dependents}"),
        &run.converge(vec![run.command(Contender::Trimtab)], 1, dependents).await?,
    );
    Ok(())
}

/// Each has a namespace, and a module or a binary of its own.
pub async fn hundred_operators(programs: &Programs, contender: Contender, samples: &mut Samples) -> Result<()> {
    let mut run = Run::new(programs).await?;
    let namespaces = Vec::from_iter((0..100).map(|index| format!("n{index}")));
    run.cluster
        .create(
            namespaces.iter().map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})),
        )
        .await?;
    run.cluster.create(namespaces.iter().flat_map(|namespace| usual_bundles(namespace, 10))).await?;
    let shared = run.command(contender);
    let commands = if contender == Contender::Trimtab {
        let resource = |name| json!({"resource": {"apiVersion": "examples.trimtab.dev/v1", "kind": "Bundle", "namespaces": [name]}});
        run.configure(&Vec::from_iter(namespaces.iter().map(resource)))?;
        vec![shared]
    } else {
        let own = |namespace: &String| {
            fs::copy(shared.get_program(), run.folder.join(namespace))?;
            let mut command = Command::new(run.folder.join(namespace));
            command.arg(namespace).envs(shared.get_envs().filter_map(|(name, value)| Some((name, value?))));
            Ok(command)
        };
        namespaces.iter().map(own).collect::<Result<_>>()?
    };
    run.converge(commands, 1000, 2000).await?;
    let memory = run.operators.iter().map(|operator| usage::proportional_mebibytes(operator.id())).sum();
    samples.add(&format!("hundred {}", contender.name()), &[("memory", memory)]);
    Ok(())
}

impl<'p> Run<'p> {
    pub async fn new(programs: &'p Programs) -> Result<Self> {
        let run = Self {
            programs,
            operators: Vec::new(),
            cluster: Cluster::start().await?,
            folder: Scratch::new()?,
            peak: 0.0,
        };
        run.configure(&[json!({})]).map(|()| run)
    }

    pub fn command(&self, contender: Contender) -> Command {
        self.programs.command(contender, &self.cluster.plane.kubeconfig(), &self.folder.join(""))
    }

    /// The bundle plugin with a custom section, so that it has a digest and machine code of its own.
    fn module(&self, variant: usize) -> Result<Vec<u8>> {
        Ok([fs::read(self.programs.plugins.join("bundle.wasm"))?, format!("\0\x05\x04{variant:04}").into()].concat())
    }

    /// One Reconciler for each set of fields.
    fn configure(&self, specs: &[Value]) -> Result<()> {
        let mut documents = String::new();
        for (index, fields) in specs.iter().enumerate() {
            let file = self.folder.join(&format!("{index}.wasm"));
            if !file.exists() {
                fs::write(&file, self.module(index)?)?;
            }
            let mut spec = json!({
                "resource": {"apiVersion": "examples.trimtab.dev/v1", "kind": "Bundle"}, "plugin": {"file": file},
                "dependents": [{"apiVersion": "apps/v1", "kind": "Deployment"}, {"apiVersion": "v1", "kind": "ConfigMap"}],
            });
            fields.as_object().into_iter().flatten().for_each(|(name, value)| spec[name] = value.clone());
            let reconciler = json!({"apiVersion": "trimtab.dev/v1", "kind": "Reconciler", "metadata": {"name": format!("r{index}")}, "spec": spec});
            documents += &format!("---\n{reconciler}\n");
        }
        Ok(fs::write(self.folder.join("reconciler.json"), documents)?)
    }

    pub fn start(&mut self, commands: Vec<Command>) -> Result<()> {
        self.operators.clear();
        commands.into_iter().try_for_each(|mut command| {
            Process::spawn(&mut command, &self.folder.join("log")).map(|process| self.operators.push(process))
        })
    }

    fn await_log(&self, words: &str) -> Result<()> {
        wait_for(words, || Ok(self.operators[0].log().contains(words).then_some(())))
    }

    /// The time runs until every parent has its status. The other figures run until the operator is quiet.
    async fn converge(
        &mut self,
        commands: Vec<Command>,
        parents: usize,
        dependents: usize,
    ) -> Result<Vec<(&'static str, f64)>> {
        let (mut watch, before) = (self.cluster.client.watch(BUNDLES).await?, self.cluster.writes().await?);
        let server_before = self.cluster.server_cpu_seconds().await?;
        let started = Instant::now();
        self.start(commands)?;
        let all_done = async {
            let mut done = HashSet::new();
            while done.len() < parents {
                let event = watch.next().await?;
                let uid = first_field(&event, "uid");
                done.extend(
                    uid.filter(|_| event.contains(&format!(r#""objects":{}"#, dependents / parents)))
                        .map(str::to_owned),
                );
            }
            anyhow::Ok(started.elapsed().as_secs_f64())
        };
        let sample = async {
            loop {
                self.peak = self.peak.max(usage::peak_mebibytes(self.operators[0].id()));
                sleep(Duration::from_millis(25)).await;
            }
        };
        let seconds = tokio::select! { seconds = all_done => seconds, never = sample => never };
        let seconds = seconds.with_context(|| self.operators[0].log())?;
        self.await_quiet().await?;
        let server = self.cluster.server_cpu_seconds().await? - server_before;
        let (id, after) = (self.operators[0].id(), self.cluster.writes().await?);
        let (cpu, memory) = (usage::cpu_seconds(id), self.peak.max(usage::peak_mebibytes(id)));
        let made =
            self.cluster.owned("/api/v1/configmaps").await? + self.cluster.owned("/apis/apps/v1/deployments").await?;
        ensure!(made == dependents, "{made} of {dependents} dependents exist");
        Ok(vec![
            ("seconds", seconds),
            ("writes", after[0] - before[0]),
            ("events", after[1] - before[1]),
            ("cpu", cpu),
            ("server", server),
            ("memory", memory),
        ])
    }

    pub async fn writes_during(&mut self, action: impl AsyncFnOnce(&mut Self) -> Result<()>) -> Result<f64> {
        let before = self.cluster.writes().await?[0];
        action(self).await?;
        sleep(Duration::from_secs(1)).await;
        self.await_quiet().await?;
        Ok(self.cluster.writes().await?[0] - before)
    }

    /// Until the operators use next to no CPU for a second.
    pub async fn await_quiet(&mut self) -> Result<()> {
        let used =
            |operators: &[Process]| operators.iter().map(|operator| usage::cpu_seconds(operator.id())).sum::<f64>();
        loop {
            let before = used(&self.operators);
            sleep(Duration::from_secs(1)).await;
            for operator in &mut self.operators {
                ensure!(operator.exited()?.is_none(), "an operator has stopped: {}", operator.log());
            }
            if used(&self.operators) - before < 0.025 {
                return Ok(());
            }
        }
    }
}
