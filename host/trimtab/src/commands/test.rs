//! `trimtab test`: plays cases, and compares them with their golden files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use trimtab_plan::text;
use trimtab_spec::{read_documents, read_objects};

use super::output::{Format, print};
use super::reconcilers::Consent;
use crate::cases::{CASE, Case, EXPECTED, INPUT, Ordered, Played, is_same, play};
use crate::offline::crds_beside;
use crate::project::{RECONCILER, written_files};

#[derive(clap::Args)]
pub struct Arguments {
    /// Each folder under it with an input.yaml is a case, and runs with the nearest reconciler.yaml in or above it
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// Write each expected.yaml from what the plugin does now
    #[arg(long)]
    update: bool,
    #[command(flatten)]
    consent: Consent,
}

pub async fn test(arguments: Arguments) -> Result<()> {
    let inputs = Vec::from_iter(written_files(&arguments.folder)?.into_iter().filter(|file| file.ends_with(INPUT)));
    ensure!(!inputs.is_empty(), "there is no {INPUT} under {}", arguments.folder.display());
    let mut failed = 0;
    for input in &inputs {
        let ran = arguments.run(input).await;
        let (word, details) = ran.unwrap_or_else(|error| ("FAILED", text::line(&format!("{error:#}"), 4096) + "\n"));
        failed += usize::from(word == "FAILED");
        let case = text::line(&input.parent().unwrap_or(input).display().to_string(), 1024);
        print(&format!("{word} {}\n{details}", case.trim_start_matches("./")))?;
    }
    print(&format!("{} passed, {failed} failed\n", inputs.len() - failed))?;
    ensure!(failed == 0, "some cases failed; if a difference is meant, --update accepts it");
    Ok(())
}

/// For one case. Returns what to say if it now expects a failure.
pub async fn write_expected(case: &Path) -> Result<String> {
    let arguments = Arguments { folder: case.to_owned(), update: true, consent: Consent::default() };
    Ok(arguments.run(&case.join(INPUT)).await?.1)
}

impl Arguments {
    /// Returns the outcome in one word, and the details.
    async fn run(&self, input: &Path) -> Result<(&'static str, String)> {
        let reconciler = nearest_reconciler(&input.parent().unwrap_or(input).canonicalize()?);
        let files = [reconciler.with_context(|| format!("there is no {RECONCILER} in or above it"))?];
        let case =
            Some(input.with_file_name(CASE)).filter(|file| file.exists()).map(|file| Case::read(&file)).transpose()?;
        let (reconcilers, objects) = (self.consent.read(&files)?, read_objects(&[input.to_owned()])?);
        let Played { documents: actual, previews } =
            play(case.as_ref(), reconcilers, objects, crds_beside(&files)?).await?;

        let file = input.with_file_name(EXPECTED);
        let expected = read_documents::<Value>(&file);
        if expected.as_ref().is_ok_and(|expected| is_same(&expected.clone().into(), &actual.clone().into())) {
            return Ok(("ok", String::new()));
        }
        let actual = render_expected(&actual)?;
        if self.update {
            std::fs::write(&file, actual).with_context(|| format!("cannot write {}", file.display()))?;
            let failures =
                previews.iter().map(|preview| &preview.summary).filter(|summary| summary.reason().is_failure());
            return Ok((
                "updated",
                failures
                    .map(|summary| format!("  it now expects {}: {}\n", summary.reason(), summary.message()))
                    .collect(),
            ));
        }
        let expected = render_expected(&expected?)?;
        let mut differences = similar::TextDiff::configure();
        let differences = differences.timeout(std::time::Duration::from_secs(2)).diff_lines(&expected, &actual);
        let mut details = differences.unified_diff().header(EXPECTED, "actual").to_string();
        let problems = previews.iter().map(|preview| preview.summary.message()).filter(|message| !message.is_empty());
        details.extend(problems.map(|message| format!("The host says: {message}\n")));
        Ok(("FAILED", details))
    }
}

/// For an absolute path.
pub fn nearest_reconciler(case: &Path) -> Option<PathBuf> {
    case.ancestors().map(|folder| folder.join(RECONCILER)).find(|file| file.is_file())
}

pub fn render_expected(documents: &[Value]) -> Result<String> {
    let render =
        |one: &Value| if one.is_object() { Format::Yaml.render(&Ordered(one)) } else { Format::Yaml.render(one) };
    Ok(documents.iter().map(render).collect::<Result<Vec<_>>>()?.join("---\n"))
}
