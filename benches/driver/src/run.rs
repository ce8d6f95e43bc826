//! Operators on a fresh control plane.

use std::collections::HashSet;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;
use trimtab_testbed::{Process, Scratch, wait_for};

use crate::cluster::{BUNDLES, Cluster, first_field};
use crate::contenders::{Contender, Programs};
use crate::usage;

pub struct Run<'p> {
    programs: &'p Programs,
    pub operators: Vec<Process>,
    pub cluster: Cluster,
    pub folder: Scratch,
    peak: f64,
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
    pub fn module(&self, variant: usize) -> Result<Vec<u8>> {
        Ok([fs::read(self.programs.plugins.join("bundle.wasm"))?, format!("\0\x05\x04{variant:04}").into()].concat())
    }

    /// One Reconciler for each set of fields.
    pub fn configure(&self, specs: &[Value]) -> Result<()> {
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

    pub fn await_log(&self, words: &str) -> Result<()> {
        wait_for(words, || Ok(self.operators[0].log().contains(words).then_some(())))
    }

    /// The time runs until every parent has its status. The other figures run until the operator is quiet.
    pub async fn converge(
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
