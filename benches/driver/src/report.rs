//! Holds the measurements against the targets, and puts them into the manual.

use std::fs;

use anyhow::{Context, Result};
use trimtab_testbed::workspace_root;

use crate::contenders::Contender;
use crate::samples::{Samples, rounded};
use crate::{FEW, LARGE, MANY, SMALL, chart, usage};

const START: &str = "<!-- cargo xtask bench writes from here -->\n";
const END: &str = "<!-- to here -->\n";

pub fn write(samples: &Samples) -> Result<()> {
    let docs = workspace_root()?.join("docs");
    let [few, many] = [SMALL, LARGE].map(|parents| samples.count(&format!("trimtab {parents} seconds")));
    let tables = [
        format!(
            "On {}. Medians of {few} runs at {SMALL} Bundles and {many} of the larger ones, with the least and the greatest in brackets.\n",
            usage::hardware()
        ),
        side_by_side(samples),
        targets(samples),
        micro(samples),
    ]
    .join("\n");
    println!("\n{tables}");
    fs::write(docs.join("performance.svg"), chart::draw(samples))?;
    let page = fs::read_to_string(docs.join("performance.md"))?;
    let (before, after) = page
        .split_once(START)
        .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)))
        .context("the page lacks its markers")?;
    Ok(fs::write(docs.join("performance.md"), [before, START, &tables, END, after].concat())?)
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
        ("cpu", "CPU seconds"),
        ("server", "The API server's CPU seconds"),
        ("memory", "Peak MiB"),
        ("restart", "Writes after a restart"),
        ("drift", "Drift repair, ms"),
    ];
    for (parents, measures) in [(SMALL, &measures[..]), (LARGE, &measures[..5])] {
        for (measure, title) in measures {
            let cells =
                Contender::ALL.map(|contender| samples.shown(&format!("{} {parents} {measure}", contender.name())));
            table += &format!("| {parents} | {title} | {} |\n", cells.join(" | "));
        }
    }
    table
}

fn targets(samples: &Samples) -> String {
    let mut table = String::from("| Measure | Target | Measured | |\n|---|---|---|---|\n");
    let verdict = |holds| if holds { "met" } else { "**missed**" };
    let of = |who: &str, parents: usize, measure: &str| samples.median(&format!("{who} {parents} {measure}"));
    let best_peer = |parents, measure| {
        ["kube-rs", "controller-runtime", "Kopf"]
            .map(|peer| of(peer, parents, measure))
            .into_iter()
            .fold(f64::INFINITY, f64::min)
    };
    let ours = |parents, measure| of("trimtab", parents, measure);

    let mut ratios = Vec::new();
    for (parents, memory) in [(SMALL, 1.5), (LARGE, 1.0)] {
        ratios.extend([
            (
                format!("Time to the fastest peer's, at {parents}"),
                0.9,
                ours(parents, "seconds"),
                best_peer(parents, "seconds"),
            ),
            (
                format!("Time to the floor's, at {parents}"),
                1.15,
                ours(parents, "seconds"),
                of("floor", parents, "seconds"),
            ),
            (
                format!("Writes and Events to 3 N, at {parents}"),
                1.0,
                ours(parents, "writes") + ours(parents, "events"),
                3.0 * parents as f64,
            ),
            (format!("CPU to kube-rs's, at {parents}"), 0.8, ours(parents, "cpu"), of("kube-rs", parents, "cpu")),
            (
                format!("Memory to kube-rs's, at {parents}"),
                memory,
                ours(parents, "memory"),
                of("kube-rs", parents, "memory"),
            ),
            (
                format!("Memory to controller-runtime's, at {parents}"),
                1.0,
                ours(parents, "memory"),
                of("controller-runtime", parents, "memory"),
            ),
        ]);
    }
    let named = |title: &str, target, one: &str, other: &str| {
        (title.to_owned(), target, samples.median(one), samples.median(other))
    };
    ratios.extend([
        named(
            "MiB of 100 Reconcilers to that of 100 kube-rs operators",
            0.1,
            "hundred trimtab memory",
            "hundred kube-rs memory",
        ),
        (
            format!("Memory with {LARGE} unrelated objects to without"),
            1.05,
            samples.median("unrelated memory"),
            ours(SMALL, "memory"),
        ),
        ("Drift repair to the fastest peer's".into(), 1.0, ours(SMALL, "drift"), best_peer(SMALL, "drift")),
        (
            format!("Its p99 in a resync of {LARGE} to that at rest"),
            3.0,
            ours(LARGE, "busy-p99"),
            ours(LARGE, "drift-p99"),
        ),
        named("A `webapp` call to the native one", 4.0, "call Rust µs", "call native µs"),
    ]);
    for (measure, title, target) in [("cpu", "CPU", 12.0), ("memory", "Memory", 10.0)] {
        ratios.push((
            format!("{title} for {LARGE} parents to {SMALL}"),
            target,
            ours(LARGE, measure),
            ours(SMALL, measure),
        ));
        ratios.push((
            format!("{title} for {MANY} dependents of one to {FEW}"),
            target,
            of("dependents", MANY, measure),
            of("dependents", FEW, measure),
        ));
    }
    for (title, target, one, other) in ratios {
        table += &format!(
            "| {title} | ≤ {target} | {:.2} ({} to {}) | {} |\n",
            one / other,
            rounded(one),
            rounded(other),
            verdict(one / other <= target)
        );
    }
    let needless = ["rest", "resync", "restart", "swap"]
        .map(|when| [SMALL, LARGE].map(|parents| samples.spread(&format!("trimtab {parents} {when}"))[2]));
    let needless: f64 = needless.as_flattened().iter().sum();
    table
        + &format!(
            "| Writes at rest, on resync, after a restart or a swap, in any run | 0 | {needless} | {} |\n",
            verdict(needless == 0.0)
        )
}

fn micro(samples: &Samples) -> String {
    let calls = ["Rust", "Python", "TypeScript", "Go"]
        .map(|language| (format!("A fresh instance and one `webapp` call in {language}"), format!("call {language}")));
    let others = [
        ("The same Rust, compiled natively", "call native"),
        ("Admitting and planning a new Deployment", "plan create"),
        ("The same for one at rest", "plan rest"),
    ];
    let rows = calls.into_iter().chain(others.map(|(title, name)| (title.into(), name.into())));
    String::from("| | µs |\n|---|---|\n")
        + &String::from_iter(
            rows.map(|(title, name)| format!("| {title} | {} |\n", samples.shown(&format!("{name} µs")))),
        )
}
