//! `trimtab test`: renders cases, and compares them with their golden files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use trimtab_plan::text;
use trimtab_spec::read_documents;

use super::golden::golden;
use super::output::{Format, print};
use super::reconcilers::Consent;
use super::render::render_files;
use crate::project::{RECONCILER, written_files};

const INPUT: &str = "input.yaml";
const EXPECTED: &str = "expected.yaml";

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
        let absolute = input.parent().unwrap_or(input).canonicalize()?;
        let reconciler = absolute.ancestors().map(|folder| folder.join(RECONCILER)).find(|file| file.is_file());
        let reconciler = reconciler.with_context(|| format!("there is no {RECONCILER} in or above it"))?;
        let mut rendered = render_files(&[reconciler], &[input.to_owned()], "default", self.consent).await?;
        rendered.retain(|one| one.is_selected);
        ensure!(!rendered.is_empty(), "the inputs have no parent that the Reconciler selects");
        let (actual, file) = (Vec::from_iter(rendered.iter().map(golden)), input.with_file_name(EXPECTED));

        let expected = read_documents::<Value>(&file);
        if expected.as_ref().is_ok_and(|expected| is_same(&expected.clone().into(), &actual.clone().into())) {
            return Ok(("ok", String::new()));
        }
        let actual = Format::Yaml.render_objects(&actual)?;
        if self.update {
            std::fs::write(&file, actual).with_context(|| format!("cannot write {}", file.display()))?;
            let failures =
                rendered.iter().map(|one| &one.preview.summary).filter(|summary| summary.reason().is_failure());
            return Ok((
                "updated",
                failures
                    .map(|summary| format!("  it now expects {}: {}\n", summary.reason(), summary.message()))
                    .collect(),
            ));
        }
        let expected = Format::Yaml.render_objects(&expected?)?;
        let mut differences = similar::TextDiff::configure();
        let differences = differences.timeout(std::time::Duration::from_secs(2)).diff_lines(&expected, &actual);
        let mut details = differences.unified_diff().header(EXPECTED, "actual").to_string();
        let problems = rendered.iter().map(|one| one.preview.summary.message()).filter(|message| !message.is_empty());
        details.extend(problems.map(|message| format!("The host says: {message}\n")));
        Ok(("FAILED", details))
    }
}

/// Compares numbers by value, since YAML does not distinguish `1.0` from `1`.
fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.keys().eq(other.keys()) && one.iter().all(|(key, a)| is_same(a, &other[key]))
        }
        _ => one == other,
    }
}
