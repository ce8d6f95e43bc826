//! `trimtab record`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tracing::warn;
use trimtab_plan::{GroupKind, Object, text};
use trimtab_spec::MAX_FILE_BYTES;

use super::output::{Format, print};
use super::subject::{Found, Subject, find};
use super::test::{nearest_reconciler, render_expected};
use crate::cases::{self, CASE, EXPECTED, INPUT, Recording};
use crate::offline::crds_beside;
use crate::project::{RECONCILER, write_all};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// A new folder for the case, such as tests/outage in the plugin's project
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
}

pub async fn record(Arguments { subject, to }: Arguments) -> Result<()> {
    let shown = text::line(&to.display().to_string(), 1024);
    let is_free = fs::read_dir(&to).map_or(!to.exists(), |mut entries| entries.next().is_none());
    ensure!(is_free, "{shown} exists already, and is no empty folder");
    let (loader, mut found) = find(subject).await?;
    if found.iter().any(|one| one.only.is_none()) {
        found.retain(|one| one.only.is_none());
    }
    let names = Vec::from_iter(
        found.iter().map(|one| format!("{} of {}", one.parent.metadata()["name"].text(), one.bound.name())),
    );
    let [Found { bound, module, record, parent, need, .. }] = found.try_into().ok().with_context(|| {
        format!("it stands for several reconciles ({}); name the parent, and with -f one Reconciler", names.join(", "))
    })?;
    ensure!(bound.policy.selection.selects(&parent), "the Reconciler no longer selects it");
    let code =
        if record.source.is_unconfined() { Vec::new() } else { loader.bytes_of(&record.pinned().location()).await? };
    let Recording { case, objects, mut crds, expected, difference } =
        cases::record(&loader, &bound, (&module, &code), parent, need).await?;

    // The project's own CRDs go on changing with its code.
    let project = nearest_reconciler(&std::path::absolute(&to)?);
    let defined = |crd: &serde_json::Value| GroupKind {
        group: crd["spec"]["group"].text().into(),
        kind: crd["spec"]["names"]["kind"].text().into(),
    };
    let own = Vec::from_iter(crds_beside(project.as_slice())?.iter().map(defined));
    crds.retain(|crd| !own.contains(&defined(crd)));
    let files = [
        (INPUT, Format::Yaml.render_objects(&[objects, crds].concat())?),
        (CASE, Format::Yaml.render(&case)?),
        (EXPECTED, render_expected(&expected)?),
    ];
    for (name, contents) in &files {
        ensure!(contents.len() as u64 <= MAX_FILE_BYTES, "its {name} would be larger than {}Mi", MAX_FILE_BYTES >> 20);
    }
    write_all(&to, files.map(|(name, contents)| (name.to_owned(), contents)))?;
    if let Some(difference) = difference {
        warn!(
            "the replay differs ({difference}). If the plugin parses a secret, put a made-up one of its form into the case"
        );
    }
    let next = if project.is_some() {
        format!("`trimtab test {shown}` replays it")
    } else {
        format!("Move it under a project's {RECONCILER} to replay it")
    };
    print(&format!("Recorded {} in {shown}: {}. {next}.\n", expected[0]["parent"].text(), expected[0]["reason"].text()))
}
