//! What each parent costs in a very large fleet, on one host and on shards.

use anyhow::Result;

use crate::cluster::{bundle, config_map};
use crate::contenders::Programs;
use crate::report::{Comparison, compare};
use crate::run::Run;
use crate::samples::Samples;
use crate::{LARGE, SHARDS, usage};

const HUGE: usize = 100_000;

pub async fn measure(programs: &Programs, rounds: usize, samples: &mut Samples) -> Result<()> {
    for shards in (0..rounds).flat_map(|_| [1, SHARDS]) {
        // The large fleet takes minutes, in which the machine's speed drifts. So the small one runs on both sides of it.
        let before = for_each_parent(programs, shards, LARGE).await?;
        let huge = for_each_parent(programs, shards, HUGE).await?;
        let after = for_each_parent(programs, shards, LARGE).await?;
        for (parents, [cpu, memory]) in [(LARGE, [0, 1].map(|at| before[at].midpoint(after[at]))), (HUGE, huge)] {
            samples.add(&format!("fleet {shards} {parents}"), &[("cpu", cpu), ("memory", memory)]);
        }
    }
    Ok(())
}

/// CPU in ms and memory in KiB.
async fn for_each_parent(programs: &Programs, shards: usize, parents: usize) -> Result<[f64; 2]> {
    let mut run = Run::new(programs).await?;
    let bare = run.bare_mebibytes(shards).await?;
    let names = (0..parents).map(|index| format!("b{index}"));
    run.cluster.create(names.map(|name| bundle("default", &name, vec![config_map(&name)]))).await?;
    run.converge(run.hosts(shards), parents, parents).await?;
    let all = |figure| run.each(figure).into_iter().sum::<f64>();
    let (cpu, memory) = (all(usage::cpu_seconds), all(usage::data_mebibytes) - bare * shards as f64);
    Ok([cpu * 1e3, memory * 1024.0].map(|total| total / parents as f64))
}

pub fn table(samples: &Samples) -> String {
    let rows =
        [(1, "one host".to_owned()), (SHARDS, format!("{SHARDS} shards"))].into_iter().flat_map(|(shards, on)| {
            [("cpu", "CPU ms"), ("memory", "KiB")].map(|(figure, unit)| {
                let [large, huge] = [LARGE, HUGE].map(|parents| format!("fleet {shards} {parents} {figure}"));
                Comparison::new(
                    format!("{unit} for each of {HUGE} parents, on {on}"),
                    huge,
                    format!("Of {LARGE}"),
                    large,
                )
            })
        });
    compare(samples, rows)
}
