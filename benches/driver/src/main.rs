//! `cargo xtask bench`. The method is in `docs/performance.md`.

mod chart;
mod cluster;
mod contenders;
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
        ["micro"] => micro::measure(&Programs::prepare()?, samples).await.and_then(|()| report::write_micro(samples)),
        ["scale"] => scale(&Programs::prepare()?, samples).await,
        ["helm", rounds @ ..] if rounds.len() < 2 => {
            let rounds = rounds.first().map_or(Ok(ROUNDS), |rounds| rounds.parse())?;
            helm::measure(&Programs::prepare()?, rounds, samples).await?;
            report::replace("cargo xtask bench helm", &helm::table(samples))
        }
        ["shapes", rounds @ ..] if rounds.len() < 2 => {
            let rounds = rounds.first().map_or(Ok(ROUNDS), |rounds| rounds.parse())?;
            shapes::measure(&Programs::prepare()?, rounds, samples).await?;
            report::replace("cargo xtask bench shapes", &shapes::table(samples))
        }
        ["report"] => {
            std::io::read_to_string(std::io::stdin())?.lines().for_each(|line| samples.read(line));
            report::write(samples)
        }
        ["converge", parents, names @ ..] => {
            let programs = Programs::prepare()?;
            for name in names {
                scenarios::converge(&programs, name.parse()?, parents.parse()?, samples).await?;
            }
            Ok(())
        }
        [] => everything(&Programs::prepare()?, samples).await.and_then(|()| report::write(samples)),
        _ => bail!(
            "usage: cargo xtask bench [micro | scale | helm [ROUNDS] | shapes [ROUNDS] | converge PARENTS CONTENDER... | report < LOG]"
        ),
    }
}

async fn everything(programs: &Programs, samples: &mut Samples) -> Result<()> {
    micro::measure(programs, samples).await?;
    for round in 0..ROUNDS {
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
