//! `trimtab render`: what a reconcile would do, with no cluster.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use trimtab_cluster::Key;
use trimtab_controller::Intent;
use trimtab_plan::text;
use trimtab_spec::is_dns_label;

use super::changes::Change;
use super::output::{Format, print, wants_colour};
use super::reconcilers::Consent;
use crate::cases::title;
use crate::offline::{self, Rendered};

#[derive(clap::Args)]
pub struct Arguments {
    /// A file of Reconcilers. A crd.yaml beside it is read too
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Files with parents, live objects and CRDs; - is stdin
    #[arg(value_name = "OBJECTS", required = true)]
    inputs: Vec<PathBuf>,
    /// For objects that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Print the dependents in place of the writes
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// With --output, print the data of Secrets too
    #[arg(long, requires = "output")]
    show_secrets: bool,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: clap::ColorChoice,
    #[command(flatten)]
    consent: Consent,
}

pub async fn render(arguments: Arguments) -> Result<()> {
    ensure!(is_dns_label(&arguments.namespace), "`{}` is not the name of a namespace", arguments.namespace);
    let reconcilers = arguments.consent.read(&arguments.files)?;
    let rendered = offline::render(reconcilers, &arguments.files, &arguments.inputs, &arguments.namespace).await?;
    for Rendered { bound, preview, .. } in &rendered {
        let (reconciler, parent) = (bound.name(), Key::of(&preview.parent.id));
        preview
            .logs
            .iter()
            .for_each(|(level, line)| trimtab_controller::at_level!(level, reconciler, %parent, "plugin: {line}"));
    }
    let shown = |one: &Rendered| {
        let bodies = one.preview.dependents.iter().filter_map(|object| object.body.as_ref());
        Vec::from_iter(bodies.map(|body| {
            if arguments.show_secrets { body.clone() } else { without_secrets(body, &one.preview.secrets) }
        }))
    };
    print(&match arguments.output {
        Some(format) => format.render_objects(&Vec::from_iter(rendered.iter().flat_map(shown)))?,
        None => Vec::from_iter(rendered.iter().map(|one| writes(one, wants_colour(arguments.color)))).join("\n"),
    })?;
    match rendered.iter().find(|one| one.preview.summary.reason().is_failure()) {
        Some(failed) => bail!("{}", verdict(failed)),
        None => Ok(()),
    }
}

/// A value that happens to be part of a name or a mark leaves that whole.
fn without_secrets(body: &Value, secrets: &text::Redactor) -> Value {
    let mut shown = secrets.hide_in(body);
    for place in [
        "/apiVersion",
        "/metadata/name",
        "/metadata/namespace",
        "/metadata/ownerReferences",
        "/metadata/annotations/trimtab.dev~1parent",
    ] {
        if let Some((hidden, whole)) = shown.pointer_mut(place).zip(body.pointer(place)) {
            hidden.clone_from(whole);
        }
    }
    shown
}

fn verdict(Rendered { preview, .. }: &Rendered) -> String {
    let said = [title(&preview.parent.id), preview.summary.reason().to_string(), preview.summary.message()];
    text::line(said.join(": ").trim_end_matches(": "), 8192)
}

fn writes(rendered: &Rendered, colour: bool) -> String {
    let Rendered { bound, preview, .. } = rendered;
    let parent = Some(&preview.parent).filter(|parent| parent.intent != Intent::Nothing);
    let objects = preview.objects().chain(&preview.references).chain(parent);
    let changes =
        objects.map(|object| Change::with_drift(bound, &title(&preview.parent.id), preview, object).text(colour));
    let events = preview.events.iter().map(|event| text::line(&format!("Event: {event}"), 2048) + "\n");
    let gauges = preview.gauges.iter().map(|(series, value)| format!("Gauge: {series} {value}\n"));
    let requeue = preview.requeue_after.map(|delay| format!("Requeue: after {delay:?}\n"));
    [verdict(rendered) + "\n"].into_iter().chain(changes).chain(events).chain(gauges).chain(requeue).collect()
}
