//! One plugin call and one plan, with no cluster.

#[path = "../../../plugins/webapp/src/lib.rs"]
mod webapp;

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use trimtab_contract::{Cause, Hook, Inputs, Kind, Limits, Outcome, Query, Reading, Reply};
use trimtab_plan::{
    Action, DependentKind, DependentOptions, GroupKind, KindInfo, Observed, OpenApi, Parent, ParentKind, Policy,
    UserRules, admit, plan_dependent,
};
use trimtab_sandbox::{Caller, Determinism, Sandbox};
use trimtab_sdk::testing::Scene;
use trimtab_testbed::{language_path, run};

use crate::cluster::{Cluster, bundle, config_map, deployment};
use crate::contenders::Programs;
use crate::samples::Samples;

const BATCH: Duration = Duration::from_millis(100);
const BATCHES: usize = 15;

/// The parent, and its ConfigMap.
struct Given(String, String);

impl Inputs for Given {
    fn object(&self) -> String {
        self.0.clone()
    }

    fn cause(&self) -> Cause {
        Cause::Changed
    }

    fn managed(&self) -> String {
        "{}".into()
    }

    fn config(&self) -> String {
        "{}".into()
    }

    fn read(&self, _: Kind, _: Query) -> Reading {
        Box::pin(std::future::ready(Ok(vec![self.1.clone()])))
    }
}

pub async fn measure(programs: &Programs, samples: &mut Samples) -> Result<()> {
    calls(programs, samples).await?;
    plans(samples).await
}

/// Microseconds for each, in `BATCHES` after one to warm up.
async fn time(name: &str, samples: &mut Samples, mut work: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    batch(&mut work).await?;
    for _ in 0..BATCHES {
        samples.add(name, &[("µs", batch(&mut work).await?)]);
    }
    Ok(())
}

async fn batch(work: &mut impl AsyncFnMut() -> Result<()>) -> Result<f64> {
    let (started, mut count) = (Instant::now(), 0.0);
    while started.elapsed() < BATCH {
        work().await?;
        count += 1.0;
    }
    Ok(started.elapsed().as_secs_f64() * 1e6 / count)
}

async fn calls(programs: &Programs, samples: &mut Samples) -> Result<()> {
    let metadata =
        json!({"name": "shop", "namespace": "default", "uid": "0f0e4a7c-51a3-4b5e-9d0c-7d1a4c2b9e11", "generation": 1});
    let spec = json!({"image": "shop:1", "replicas": 2, "port": 8080, "configMapRef": "shop"});
    let parent = json!({"apiVersion": "examples.trimtab.dev/v1", "kind": "WebApp", "metadata": metadata, "spec": spec});
    let scene = Scene::new(&parent).reference(config_map("shop"));
    let mut native =
        async || scene.call(webapp::reconcile).map(|output| drop(black_box(output))).ok().context("it fails");

    let compiler = || {
        let mut command = tokio::process::Command::new("/proc/self/exe");
        command.arg("compile-module");
        command
    };
    let sandbox = Sandbox::new(Some(&programs.workshop.join("modules")), compiler, Determinism::Real)?;
    let given = Arc::new(Given(parent.to_string(), config_map("shop").to_string()));
    for (language, source) in [("Rust", ""), ("Python", "plugin.py"), ("TypeScript", "plugin.ts"), ("Go", "main.go")] {
        let module = if source.is_empty() {
            programs.plugins.join("webapp.wasm")
        } else {
            build(programs, &language.to_lowercase(), source)?
        };
        let plugin = sandbox.load(&std::fs::read(module)?).await?;
        let caller = Caller::new(language);
        let mut call =
            async || match plugin.call(caller, Hook::Reconcile, given.clone(), Limits::default()).await.result? {
                Reply::Outcome(Outcome::Objects(objects)) if objects.len() == 2 => Ok(()),
                other => bail!("{language}: {other:?}"),
            };
        if language != "Rust" {
            time(&format!("call {language}"), samples, call).await?;
            continue;
        }
        // These two are compared, so they take turns.
        batch(&mut native).await?;
        batch(&mut call).await?;
        for _ in 0..BATCHES {
            samples.add("call native", &[("µs", batch(&mut native).await?)]);
            samples.add("call Rust", &[("µs", batch(&mut call).await?)]);
        }
    }
    Ok(())
}

fn build(programs: &Programs, language: &str, source: &str) -> Result<std::path::PathBuf> {
    let project = programs.workshop.join(language);
    let trimtab = |arguments: &[&str]| {
        let mut command = std::process::Command::new(programs.binaries.join("trimtab"));
        run(command.args(arguments).arg(&project).env("PATH", language_path()?).env_remove("GOROOT"))
    };
    if !project.exists() {
        trimtab(&["plugin", "new", "--lang", language])?;
    }
    std::fs::copy(programs.sources.join("webapp").join(language).join(source), project.join(source))?;
    trimtab(&["plugin", "build"]).map(|()| project.join(language).with_extension("wasm"))
}

/// Admits and plans one Deployment, with its schema and its live form from a real server.
async fn plans(samples: &mut Samples) -> Result<()> {
    let cluster = Cluster::start().await?;
    let info = async |api_version: &str, kind| {
        let document: OpenApi =
            serde_json::from_str(&cluster.client.get(&format!("/openapi/v3/apis/{api_version}")).await?)?;
        let kind = GroupKind::new(api_version, kind);
        let schema = document.schema(&kind).context("no schema")?;
        anyhow::Ok(Arc::new(KindInfo {
            api_version: api_version.into(),
            kind,
            plural: String::new(),
            namespaced: true,
            status_subresource: true,
            schema,
        }))
    };
    let options =
        DependentOptions { api_version: "apps/v1".into(), kind: "Deployment".into(), ..DependentOptions::default() };
    let kinds = vec![Arc::new(DependentKind::new(options, Some(info("apps/v1", "Deployment").await?)))];
    let parents = ParentKind::new(info("examples.trimtab.dev/v1", "Bundle").await?, true, None, &[])
        .map_err(anyhow::Error::msg)?;
    let (policy, mut parent, users) =
        (Policy::new("bench", parents, kinds), Parent::new(bundle("default", "b", Vec::new())), UserRules::default());
    parent.object["metadata"]["uid"] = "1".into();
    let output = deployment("b");
    let plan = |live: Option<&Value>| {
        let desired = admit(&policy, &parent, vec![output.clone()]).ok().context("it is refused")?;
        anyhow::Ok(
            plan_dependent(&policy, &parent, &users, &desired[0], Observed { live, ..Observed::default() }).action,
        )
    };

    let Action::Create(write) = plan(None)? else { bail!("no creation is planned") };
    let url = "/apis/apps/v1/namespaces/default/deployments/b";
    cluster
        .client
        .write("PATCH", &format!("{url}?fieldManager=trimtab/bench"), "application/apply-patch+yaml", &write.body)
        .await?;
    let live: Value = serde_json::from_str(&cluster.client.get(url).await?)?;
    ensure!(matches!(plan(Some(&live))?, Action::Unchanged(_)), "it is not at rest");
    drop(cluster);
    time("plan create", samples, async || plan(None).map(|action| drop(black_box(action)))).await?;
    time("plan rest", samples, async || plan(Some(&live)).map(|action| drop(black_box(action)))).await
}
