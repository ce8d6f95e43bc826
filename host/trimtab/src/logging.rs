//! Log lines on stderr. Each is one line of plain text or JSON, whatever a user or a plugin put into it.

use std::fmt;

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use trimtab_plan::text;

use crate::traces::Traces;

const MAX_LINE_BYTES: usize = 8192;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Style {
    Text,
    Json,
    /// Short, for `dev`.
    #[value(skip)]
    Dev,
}

pub fn start(level: Level, style: Style, traces: Option<&Traces>) {
    // Drop the libraries' logs: they repeat what the host reports, and may quote data that it would redact.
    let targets = Targets::new().with_target("trimtab", level);
    tracing_subscriber::registry().with(style.with_filter(targets)).with(traces.map(Traces::layer)).init();
}

impl<S: Subscriber> Layer<S> for Style {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut parts = Parts::default();
        event.record(&mut parts);
        let (now, level) = (jiff::Timestamp::now(), *event.metadata().level());
        let said = || {
            let subject = parts.subject.iter().filter(|(name, _)| *self == Self::Text || *name != "reconciler");
            text::line(
                &(String::from_iter(subject.map(|(name, value)| format!("{name}={value} "))) + &parts.message),
                MAX_LINE_BYTES,
            )
        };
        let line = match self {
            Self::Text => format!("{now:.3} {level:5} {}\n", said()),
            Self::Dev if level == Level::INFO => format!("{} {}\n", now.strftime("%T"), said()),
            Self::Dev => format!("{} {level} {}\n", now.strftime("%T"), said()),
            Self::Json => {
                let fixed = [
                    ("time", format!("{now:.3}")),
                    ("level", level.as_str().to_lowercase()),
                    ("message", parts.message),
                ];
                let fields = fixed
                    .into_iter()
                    .chain(parts.subject)
                    .map(|(name, value)| (name, text::line(&value, MAX_LINE_BYTES)));
                format!("{}\n", serde_json::Value::from_iter(fields))
            }
        };
        // A closed stderr must not stop the host.
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }
}

#[derive(Default)]
struct Parts {
    subject: Vec<(&'static str, String)>,
    message: String,
}

impl Visit for Parts {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            name => self.subject.push((name, format!("{value:?}"))),
        }
    }
}
