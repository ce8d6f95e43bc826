//! Log lines on stderr. Each is one line of plain text, whatever a user or a plugin put into it.

use std::fmt::{self, Write};

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use trimtab_plan::text;

const MAX_LINE_BYTES: usize = 8192;

pub fn start(level: Level) {
    // Libraries stay silent: they repeat what the host reports, and may quote what it would not.
    tracing_subscriber::registry().with(Lines.with_filter(Targets::new().with_target("trimtab", level))).init();
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut parts = Parts::default();
        event.record(&mut parts);
        let said = text::line(&format!("{}{}", parts.subject, parts.message), MAX_LINE_BYTES);
        let line = format!("{:.3} {:5} {said}\n", jiff::Timestamp::now(), event.metadata().level());
        // A closed stderr must not stop the host.
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }
}

#[derive(Default)]
struct Parts {
    subject: String,
    message: String,
}

impl Visit for Parts {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.subject, "{name}={value:?} "),
        };
    }
}

/// Logs at a level that a plugin chose.
macro_rules! at_level {
    ($level:expr, $($fields:tt)*) => {
        match $level {
            trimtab_sandbox::Level::Debug => tracing::debug!($($fields)*),
            trimtab_sandbox::Level::Info => tracing::info!($($fields)*),
            trimtab_sandbox::Level::Warning => tracing::warn!($($fields)*),
            trimtab_sandbox::Level::Error => tracing::error!($($fields)*),
        }
    };
}
pub(crate) use at_level;
