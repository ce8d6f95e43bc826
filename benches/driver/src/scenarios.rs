//! What is measured on the API server. Each run has a fresh one.

use std::fs;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::cluster::{bundle, config_map, deployment};
use crate::contenders::{Contender, Programs};
use crate::run::Run;
use crate::samples::{Samples, percentile};
use crate::{LARGE, SMALL, usage};

const DRIFTS: usize = 200;

pub fn usual_bundles(namespace: &str, count: usize) -> impl Iterator<Item = Value> {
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
