//! Operators on a fresh control plane.

use std::collections::HashSet;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;
use trimtab_testbed::{Process, Scratch, Signal, wait_for};

use crate::cluster::{BUNDLES, Cluster, first_field};
use crate::contenders::{Contender, Programs};
use crate::usage;

const READINGS_A_SECOND: u32 = 20;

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

    /// One host for each shard.
    pub fn hosts(&self, shards: usize) -> Vec<Command> {
        let host = |index| {
            let mut command = self.command(Contender::Trimtab);
            command.arg(format!("--shard={index}/{shards}"));
            command
        };
        (0..shards).map(host).collect()
    }

    /// A figure for each operator.
    pub fn each(&self, figure: fn(u32) -> f64) -> Vec<f64> {
        self.operators.iter().map(|operator| figure(operator.id())).collect()
    }

    /// The data of a host with no parents, in MiB. The shards' next start then needs no compiling and no trial.
    pub async fn bare_mebibytes(&mut self, shards: usize) -> Result<f64> {
        for _ in ["compiling", "measuring"] {
            self.stop()?;
            self.start(self.hosts(shards))?;
            self.await_log("running plugin")?;
            self.await_quiet().await?;
        }
        let bare = self.each(usage::data_mebibytes)[0];
        self.stop()?;
        Ok(bare)
    }

    /// Gives the operators time to hand over their Leases.
    pub fn stop(&mut self) -> Result<()> {
        for mut operator in self.operators.drain(..) {
            operator.signal(Signal::TERM)?;
            wait_for("an operator to stop", || operator.exited())?;
        }
        Ok(())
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
        // What an earlier start has logged must not end a wait.
        fs::write(self.folder.join("log"), "")?;
        commands.into_iter().try_for_each(|mut command| {
            Process::spawn(&mut command, &self.folder.join("log")).map(|process| self.operators.push(process))
        })
    }

    /// Until each operator has written the words to the log, which they share.
    pub fn await_log(&self, words: &str) -> Result<()> {
        wait_for(words, || Ok((self.operators[0].log().matches(words).count() >= self.operators.len()).then_some(())))
    }

    /// The figures run until every parent has its status and the operators are quiet. CPU and memory are the first one's.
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
        let seconds = seconds + self.await_quiet().await?;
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

    /// Until the operators use next to no CPU for a second. Returns for how many seconds they went on working.
    pub async fn await_quiet(&mut self) -> Result<f64> {
        let (started, mut worked) = (Instant::now(), 0.0);
        let used = |run: &Self| run.each(usage::running_seconds).into_iter().sum::<f64>();
        let mut readings = vec![used(self)];
        loop {
            sleep(Duration::from_secs(1) / READINGS_A_SECOND).await;
            for operator in &mut self.operators {
                ensure!(operator.exited()?.is_none(), "an operator has stopped: {}", operator.log());
            }
            readings.push(used(self));
            // The share of a core that they took over the last readings.
            let load = |count: u32| {
                let mut back = readings.iter().rev();
                Some((back.next()? - back.nth(count as usize - 1)?) * f64::from(READINGS_A_SECOND) / f64::from(count))
            };
            if load(1) > Some(0.05) {
                worked = started.elapsed().as_secs_f64();
            }
            if load(READINGS_A_SECOND).is_some_and(|load| load < 0.025) {
                return Ok(worked);
            }
        }
    }
}
