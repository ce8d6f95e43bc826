//! `cargo xtask bench`. The method is in `docs/performance.md`.

mod chart;
mod cluster;
mod contenders;
mod fleet;
mod floor;
mod helm;
mod micro;
mod report;
mod run;
mod samples;
mod scenarios;
mod shapes;
mod usage;

use anyhow::{Result, bail};

use self::contenders::{Contender, Programs};
use self::floor::Floor;
use self::samples::Samples;

const PARTS: [&str; 5] = ["micro", "peers", "shapes", "fleet", "helm"];
const SHARDS: usize = 4;
const ROUNDS: usize = 3;
const SMALL: usize = 1_000;
const LARGE: usize = 10_000;
/// The dependents of one parent.
const FEW: usize = 500;
const MANY: usize = 5_000;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    if words == ["compile-module"] {
        return trimtab_sandbox::compile_stdin();
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(run(&words))
}

async fn run(words: &[&str]) -> Result<()> {
    let samples = &mut Samples::default();
    match words {
        ["floor"] => floor::write_all(Floor::Bare).await,
        ["marked-floor"] => floor::write_all(Floor::Marked).await,
        ["report"] => {
            std::io::read_to_string(std::io::stdin())?.lines().for_each(|line| samples.read(line));
            PARTS.into_iter().try_for_each(|part| write(part, samples))
        }
        ["converge", parents, names @ ..] => {
            let programs = Programs::prepare()?;
            for name in names {
                scenarios::converge(&programs, name.parse()?, parents.parse()?, samples).await?;
            }
            Ok(())
        }
        [part] if PARTS.contains(part) => measure(part, None, samples).await,
        [part, rounds] if PARTS.contains(part) => measure(part, Some(rounds.parse()?), samples).await,
        [] => {
            for part in PARTS {
                measure(part, None, samples).await?;
            }
            Ok(())
        }
        _ => bail!(
            "usage: cargo xtask bench [PART [ROUNDS] | converge PARENTS CONTENDER... | report < LOG]; the parts are {}",
            PARTS.join(", ")
        ),
    }
}

async fn measure(part: &str, rounds: Option<usize>, samples: &mut Samples) -> Result<()> {
    let programs = &Programs::prepare()?;
    match part {
        "micro" => micro::measure(programs, samples).await?,
        "peers" => beside_peers(programs, rounds.unwrap_or(ROUNDS), samples).await?,
        "shapes" => shapes::measure(programs, rounds.unwrap_or(ROUNDS), samples).await?,
        "fleet" => fleet::measure(programs, rounds.unwrap_or(1), samples).await?,
        _ => helm::measure(programs, rounds.unwrap_or(ROUNDS), samples).await?,
    }
    write(part, samples)
}

fn write(part: &str, samples: &Samples) -> Result<()> {
    let tables = match part {
        "micro" => report::micro(samples),
        "peers" => report::peers(samples)?,
        "shapes" => shapes::table(samples),
        "fleet" => fleet::table(samples),
        _ => helm::table(samples),
    };
    report::replace(&format!("cargo xtask bench {part}"), &tables)
}

async fn beside_peers(programs: &Programs, rounds: usize, samples: &mut Samples) -> Result<()> {
    for round in 0..rounds {
        for parents in [SMALL, LARGE] {
            // Each goes first in turn, so that a slow spell of the machine favours none.
            let contenders = Contender::ALL.into_iter().cycle().skip(round).take(Contender::ALL.len());
            for contender in contenders.filter(|contender| *contender != Contender::Kopf || parents == SMALL) {
                scenarios::converge(programs, contender, parents, samples).await?;
            }
        }
        scale(programs, samples).await?;
    }
    Ok(())
}

async fn scale(programs: &Programs, samples: &mut Samples) -> Result<()> {
    scenarios::among_unrelated(programs, samples).await?;
    for dependents in [FEW, MANY] {
        scenarios::one_parent(programs, dependents, samples).await?;
    }
    for contender in [Contender::Trimtab, Contender::KubeRs] {
        scenarios::hundred_operators(programs, contender, samples).await?;
    }
    Ok(())
}
