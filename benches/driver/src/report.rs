//! Writes the measurements into the manual, as tables and a chart.

use std::fs;

use anyhow::{Context, Result};
use trimtab_testbed::workspace_root;

use crate::contenders::Contender;
use crate::samples::Samples;
use crate::{FEW, LARGE, MANY, SMALL, chart, usage};

const END: &str = "<!-- to here -->\n";

/// A row that sets one figure against another, each by its name in the samples.
pub struct Comparison {
    title: String,
    ours: String,
    baseline: String,
    theirs: String,
}

impl Comparison {
    pub fn new(title: impl Into<String>, ours: String, baseline: impl Into<String>, theirs: String) -> Self {
        Self { title: title.into(), ours, baseline: baseline.into(), theirs }
    }
}

pub fn compare(samples: &Samples, rows: impl IntoIterator<Item = Comparison>) -> String {
    let (mut table, mut rounds) = (String::new(), 0);
    for Comparison { title, ours, baseline, theirs } in rows {
        let (one, other, ratio) = (samples.shown(&ours), samples.shown(&theirs), samples.ratio(&ours, &theirs));
        table += &format!("| {title} | {one} | {baseline} | {other} | {ratio} |\n");
        rounds = rounds.max(samples.count(&ours));
    }
    let head = "| Measure | trimtab | Compared with | Its figure | Ratio |\n|---|---|---|---|---|";
    format!("On {}. Rounds: {rounds}.\n\n{head}\n{table}", usage::hardware())
}

/// The tables of converging, and their chart.
pub fn peers(samples: &Samples) -> Result<String> {
    fs::write(workspace_root()?.join("docs/performance.svg"), chart::draw(samples))?;
    Ok([comparisons(samples), needless_writes(samples), side_by_side(samples)].join("\n"))
}

/// Rewrites the part of the page that this command writes.
pub fn replace(command: &str, tables: &str) -> Result<()> {
    println!("\n{tables}");
    let (file, start) =
        (workspace_root()?.join("docs/performance.md"), format!("<!-- {command} writes from here -->\n"));
    let page = fs::read_to_string(&file)?;
    let (before, after) = page
        .split_once(&start)
        .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)))
        .context("the page lacks its markers")?;
    Ok(fs::write(file, [before, &start, tables, END, after].concat())?)
}

fn side_by_side(samples: &Samples) -> String {
    let mut table = format!(
        "| Bundles | | {} |\n|---|---|{}\n",
        Contender::ALL.map(Contender::name).join(" | "),
        "---|".repeat(Contender::ALL.len())
    );
    let measures = [
        ("seconds", "Seconds to converge"),
        ("writes", "Writes"),
        ("events", "Events"),
        ("cpu", "CPU seconds"),
        ("server", "The API server's CPU seconds"),
        ("memory", "Peak MiB"),
        ("restart", "Writes after a restart"),
        ("drift", "Drift repair, ms"),
    ];
    for (parents, measures) in [(SMALL, &measures[..]), (LARGE, &measures[..6])] {
        for (measure, title) in measures {
            let cells =
                Contender::ALL.map(|contender| samples.shown(&format!("{} {parents} {measure}", contender.name())));
            table += &format!("| {parents} | {title} | {} |\n", cells.join(" | "));
        }
    }
    table
}

fn comparisons(samples: &Samples) -> String {
    let of = |who: &str, count: usize, measure: &str| format!("{who} {count} {measure}");
    let fastest = |parents: usize, measure: &str| {
        let peers =
            ["kube-rs", "controller-runtime", "Kopf"].map(|peer| (samples.median(&of(peer, parents, measure)), peer));
        peers
            .into_iter()
            .filter(|(median, _)| !median.is_nan())
            .min_by(|one, other| one.0.total_cmp(&other.0))
            .map_or("", |(_, peer)| peer)
    };
    let against = |title: &str, parents: usize, measure: &str, peer: &str| {
        let title = format!("{title}, {parents} Bundles");
        Comparison::new(title, of("trimtab", parents, measure), peer, of(peer, parents, measure))
    };
    let mut rows = Vec::new();
    for parents in [SMALL, LARGE] {
        rows.extend([
            against("Seconds to converge", parents, "seconds", fastest(parents, "seconds")),
            against("Seconds to converge", parents, "seconds", "floor"),
            against("CPU seconds", parents, "cpu", "kube-rs"),
            against("Peak MiB", parents, "memory", "kube-rs"),
            against("Peak MiB", parents, "memory", "controller-runtime"),
        ]);
    }
    let hundred = |who| format!("hundred {who} memory");
    let unrelated = format!("Peak MiB beside {LARGE} unrelated objects of kinds that are dependents or undeclared");
    let busy = format!("Drift repair during a resync of {LARGE} Bundles, p99 in ms");
    rows.extend([
        against("Drift repair in ms", SMALL, "drift", fastest(SMALL, "drift")),
        Comparison::new(busy, of("trimtab", LARGE, "busy-p99"), "When idle", of("trimtab", LARGE, "drift-p99")),
        Comparison::new("MiB, 100 Reconcilers", hundred("trimtab"), "100 kube-rs operators", hundred("kube-rs")),
        Comparison::new(unrelated, "unrelated memory".into(), "Without them", of("trimtab", SMALL, "memory")),
    ]);
    rows.extend([("cpu", "CPU seconds"), ("memory", "Peak MiB")].map(|(measure, title)| {
        let [few, many] = [FEW, MANY].map(|count| of("dependents", count, measure));
        Comparison::new(format!("{title}, one parent with {MANY} dependents"), many, format!("With {FEW}"), few)
    }));
    compare(samples, rows)
}

fn needless_writes(samples: &Samples) -> String {
    let greatest = ["rest", "resync", "restart", "swap"]
        .map(|when| [SMALL, LARGE].map(|parents| samples.spread(&format!("trimtab {parents} {when}"))[2]));
    let sum: f64 = greatest.as_flattened().iter().sum();
    format!("Writes when idle, on a resync, after a restart or after a swap, in the worst runs: {sum}.\n")
}

pub fn micro(samples: &Samples) -> String {
    let calls = ["Rust", "Python", "TypeScript", "Go"]
        .map(|language| (format!("A fresh instance and one `webapp` call in {language}"), format!("call {language}")));
    let others = [
        ("The same Rust, compiled natively", "call native"),
        ("Checking and planning a new Deployment", "plan create"),
        ("The same for an unchanged one", "plan rest"),
    ];
    let rows = calls.into_iter().chain(others.map(|(title, name)| (title.into(), name.into())));
    format!("On {}.\n\n| | µs |\n|---|---|\n", usage::hardware())
        + &String::from_iter(
            rows.map(|(title, name)| format!("| {title} | {} |\n", samples.shown(&format!("{name} µs")))),
        )
}
