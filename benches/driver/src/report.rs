//! Writes the measurements into the manual, as tables and a chart.

use std::fs;

use anyhow::{Context, Result};
use trimtab_testbed::workspace_root;

use crate::contenders::Contender;
use crate::samples::{Samples, rounded};
use crate::{FEW, LARGE, MANY, SMALL, chart, usage};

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
        comparisons(samples),
        needless_writes(samples),
    ]
    .join("\n");
    fs::write(docs.join("performance.svg"), chart::draw(samples))?;
    replace("cargo xtask bench", &tables).and_then(|()| write_micro(samples))
}

pub fn write_micro(samples: &Samples) -> Result<()> {
    replace("cargo xtask bench micro", &micro(samples))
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

fn comparisons(samples: &Samples) -> String {
    let of = |who: &str, parents: usize, measure: &str| samples.median(&format!("{who} {parents} {measure}"));
    let ours = |parents: usize, measure: &str| of("trimtab", parents, measure);
    let best_peer = |parents: usize, measure: &str| {
        ["kube-rs", "controller-runtime", "Kopf"]
            .map(|peer| of(peer, parents, measure))
            .into_iter()
            .fold(f64::INFINITY, f64::min)
    };

    let mut table = String::from("| Measure | trimtab | Compared with | Its figure | Ratio |\n|---|---|---|---|---|\n");
    let mut row = |title: &str, one: f64, baseline: &str, other: f64| {
        table += &format!("| {title} | {} | {baseline} | {} | {:.2} |\n", rounded(one), rounded(other), one / other);
    };
    for parents in [SMALL, LARGE] {
        let title = |measure: &str| format!("{measure}, {parents} Bundles");
        let (seconds, writes) = (ours(parents, "seconds"), ours(parents, "writes") + ours(parents, "events"));
        row(&title("Seconds to converge"), seconds, "The fastest peer", best_peer(parents, "seconds"));
        row(&title("Seconds to converge"), seconds, "floor", of("floor", parents, "seconds"));
        row(&title("Writes and Events"), writes, "Three for each Bundle", 3.0 * parents as f64);
        row(&title("CPU seconds"), ours(parents, "cpu"), "kube-rs", of("kube-rs", parents, "cpu"));
        for peer in ["kube-rs", "controller-runtime"] {
            row(&title("Peak MiB"), ours(parents, "memory"), peer, of(peer, parents, "memory"));
        }
    }
    row(
        "MiB, 100 Reconcilers",
        samples.median("hundred trimtab memory"),
        "100 kube-rs operators",
        samples.median("hundred kube-rs memory"),
    );
    row(
        &format!("Peak MiB, with {LARGE} unrelated objects of dependent or undeclared kinds"),
        samples.median("unrelated memory"),
        "Without them",
        ours(SMALL, "memory"),
    );
    row("Drift repair, ms", ours(SMALL, "drift"), "The fastest peer", best_peer(SMALL, "drift"));
    row(
        &format!("Drift repair during a resync of {LARGE} Bundles, p99 in ms"),
        ours(LARGE, "busy-p99"),
        "When idle",
        ours(LARGE, "drift-p99"),
    );
    for (measure, title) in [("cpu", "CPU seconds"), ("memory", "Peak MiB")] {
        row(
            &format!("{title}, {LARGE} Bundles"),
            ours(LARGE, measure),
            &format!("{SMALL} Bundles"),
            ours(SMALL, measure),
        );
        row(
            &format!("{title}, one parent with {MANY} dependents"),
            of("dependents", MANY, measure),
            &format!("{FEW} dependents"),
            of("dependents", FEW, measure),
        );
    }
    table
}

fn needless_writes(samples: &Samples) -> String {
    let greatest = ["rest", "resync", "restart", "swap"]
        .map(|when| [SMALL, LARGE].map(|parents| samples.spread(&format!("trimtab {parents} {when}"))[2]));
    let sum: f64 = greatest.as_flattened().iter().sum();
    format!("Writes when idle, on a resync, after a restart or after a swap, in the worst runs: {sum}.\n")
}

fn micro(samples: &Samples) -> String {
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
