//! Tells users how a reconcile went, in logs, Events and metrics, once for each change.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trimtab_cluster::Key;
use trimtab_contract::{Event, Level};
use trimtab_plan::{FieldAction, Finding, Gauges, Object, Reason};

use crate::context::Context;
use crate::fingerprint::fingerprint;
use crate::gauges::{Exported, MAX_SERIES};
use crate::memory::Reported;
use crate::metrics::Metrics;
use crate::report::{Details, Progress};

/// Within this time a parent gets no Event twice, and no more than `MAX_EVENTS` in all.
const EVENT_WINDOW: Duration = Duration::from_secs(600);
const MAX_EVENTS: usize = 100;

#[derive(Clone, Copy)]
pub enum Audience<'a> {
    /// With `summarizes`, the log has one line for each reconcile in place of one for each write.
    Users { metrics: &'a Metrics, summarizes: bool },
    /// Nothing is told, and the details go into the report. With `every_field`, also the fields that are in sync.
    Caller { every_field: bool },
}

/// The host's own Events, besides those for a change of a condition.
#[derive(Clone, Copy, Debug)]
pub enum EventReason {
    Kept,
    FieldKept,
    FieldRemoved,
    FieldFight,
    Unsettled,
    Unordered,
    SecondController,
    InvalidAnnotation,
    GaugesDropped,
    Reconciled,
}

impl EventReason {
    pub fn normal(self, message: String) -> Event {
        Event { warning: false, reason: format!("{self:?}"), message }
    }

    pub fn warning(self, message: String) -> Event {
        Event { warning: true, ..self.normal(message) }
    }
}

pub struct Reporter<'a> {
    context: &'a Context,
    audience: Audience<'a>,
    reported: &'a Mutex<Reported>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Fingerprints of the drift that this reconcile has seen.
    drift: HashSet<u64>,
    /// For the line that sums it up.
    steps: Vec<String>,
    details: Details,
}

impl<'a> Reporter<'a> {
    pub fn new(context: &'a Context, audience: Audience<'a>, reported: &'a Mutex<Reported>) -> Self {
        Self { context, audience, reported, state: Mutex::default() }
    }

    pub fn metrics(&self) -> Option<&Metrics> {
        if let Audience::Users { metrics, .. } = self.audience { Some(metrics) } else { None }
    }

    pub fn wants_every_field(&self) -> bool {
        matches!(self.audience, Audience::Caller { every_field: true })
    }

    pub fn keeps_details(&self) -> bool {
        matches!(self.audience, Audience::Caller { .. })
    }

    fn summarizes(&self) -> bool {
        matches!(self.audience, Audience::Users { summarizes: true, .. })
    }

    /// Runs `add` only if details are kept.
    pub fn detail(&self, add: impl FnOnce(&mut Details)) {
        if self.keeps_details() {
            add(&mut self.state.lock().details);
        }
    }

    pub fn log(&self, level: Level, message: &str) {
        if !self.keeps_details() {
            self.context.log(level, message);
        }
    }

    pub fn plugin_returned(&self, started: Instant, logs: Vec<(Level, String)>) {
        self.metrics().inspect(|metrics| metrics.plugin_call_seconds.observe(started.elapsed().as_secs_f64()));
        logs.iter().for_each(|(level, line)| self.log(*level, &format!("plugin: {line}")));
        self.detail(|details| details.logs.extend(logs));
    }

    /// Takes the gauges if the parent `is_ours`, unless this is a dry run.
    pub fn export(&self, gauges: &mut Gauges, is_ours: bool) -> Option<Exported> {
        let metrics = self.metrics().filter(|_| is_ours && !gauges.is_empty())?;
        let exported = metrics.plugin_gauges.export(Key::of(&self.context.parent.id), std::mem::take(gauges));
        if exported.is_none() {
            let message =
                format!("its gauges are not exported, since the Reconciler would have over {MAX_SERIES} series");
            self.warn(EventReason::GaugesDropped, message);
        }
        exported
    }

    /// A line of its own, or a part of the summary.
    pub fn log_step(&self, step: &str) {
        if self.summarizes() { self.note_step(step) } else { self.log(Level::Info, step) }
    }

    /// A step that only the summary shows.
    pub fn note_step(&self, step: &str) {
        if self.summarizes() {
            self.state.lock().steps.push(step.into());
        }
    }

    /// Records the Event unless it is a repeat.
    pub fn record(&self, event: &Event) {
        self.record_once(event, fingerprint(event));
    }

    pub fn record_success(&self, progress: &Progress) {
        if !progress.has_failed_write() {
            progress.followup.events_on_success.iter().for_each(|event| self.record(event));
        }
    }

    fn record_once(&self, event: &Event, fingerprint: u64) -> bool {
        let (context, recent) = (self.context, &mut self.reported.lock().events);
        recent.retain(|(_, at)| at.elapsed() < EVENT_WINDOW);
        let is_new = recent.len() < MAX_EVENTS && recent.iter().all(|(known, _)| *known != fingerprint);
        if is_new && !self.keeps_details() {
            recent.push((fingerprint, Instant::now()));
            context.bound.cluster.events.record(&context.policy().manager, &context.parent.object, event);
        }
        is_new
    }

    /// A Warning and a log line, unless they are repeats.
    pub fn warn(&self, reason: EventReason, message: String) {
        let event = reason.warning(message);
        if self.record_once(&event, fingerprint(&event)) {
            self.log(Level::Warning, &event.message);
        }
    }

    /// Values are never logged, since they may come from a Secret.
    pub fn log_drift(&self, shown: &str, findings: &[Finding]) {
        for finding in findings.iter().filter(|finding| finding.is_drift()) {
            let (fingerprint, mut state) = (fingerprint((shown, finding.fingerprint())), self.state.lock());
            if state.drift.insert(fingerprint) && !self.reported.lock().drift.contains(&fingerprint) {
                let action = if finding.action == FieldAction::Yielded { "yielded" } else { "ignored" };
                let holder =
                    if finding.others.is_empty() { String::new() } else { format!(" (held by {})", finding.rivals()) };
                self.metrics().inspect(|metrics| metrics.count_drift(action));
                self.log(Level::Info, &format!("drift {action}: {shown} {}{holder}", finding.path));
            }
        }
    }

    /// Without conditions, Events are all that a user sees, so a new message is worth one too.
    pub fn announce(&self, progress: &Progress, has_conditions: bool) {
        let (reason, message) = (progress.summary.reason(), progress.summary.message());
        self.record_success(progress);
        let before = self.reported.lock().synced.replace((reason, message.clone()));
        let reason_before =
            before.as_ref().map(|(reason, _)| reason.to_string()).or_else(|| self.condition_reason("Synced"));
        let new_reason = reason_before.map_or(reason != Reason::Synced, |before| before != reason.to_string());
        let new_message = reason != Reason::Synced && before.is_none_or(|(_, before)| before != message);

        if (new_reason || new_message) && !self.summarizes() {
            let level = if reason.is_failure() { Level::Warning } else { Level::Info };
            self.log(level, &if message.is_empty() { reason.to_string() } else { format!("{reason}: {message}") });
        }
        if new_reason || (new_message && !has_conditions) {
            let given = progress.followup.failure_reason.clone().filter(|given| !given.is_empty());
            let event = Event {
                warning: reason <= Reason::DeletionHeld,
                reason: given.unwrap_or_else(|| reason.to_string()),
                message: if message.is_empty() { "In sync again".into() } else { message },
            };
            // A reason that comes back gets an Event again, though its words are a repeat.
            self.record_once(&event, fingerprint(Instant::now()));
        }
        self.announce_drift(progress);
    }

    fn announce_drift(&self, progress: &Progress) {
        let Some((reason, message)) = progress.summary.drift() else { return };
        let seen = self.state.lock().drift.clone();
        self.reported.lock().drift = seen;
        let before = self.reported.lock().drift_reason.replace(reason).map(|before| before.to_string());
        if !message.is_empty() && before.or_else(|| self.condition_reason("Drifted")) != Some(reason.to_string()) {
            self.record(&Event { warning: false, reason: reason.to_string(), message });
        }
    }

    /// What the parent showed before this reconcile, perhaps from an earlier run of the host.
    fn condition_reason(&self, kind: &str) -> Option<String> {
        let mut conditions = self.context.parent.object["status"]["conditions"].items().iter();
        let ours = conditions.find(|condition| condition["type"] == kind);
        ours.filter(|_| self.context.policy().parent.holds_conditions()).map(|ours| ours["reason"].text().to_owned())
    }

    /// Counts the reconcile and sums it up.
    pub fn finish(self, reason: Option<Reason>, took: Duration) -> Details {
        if let Some((metrics, reason)) = self.metrics().zip(reason) {
            metrics.count_reconcile(reason);
            metrics.reconcile_seconds.observe(took.as_secs_f64());
        }
        let (summarizes, State { steps, details, .. }) = (self.summarizes(), self.state.into_inner());
        if summarizes && (reason.is_some() || !steps.is_empty()) {
            let result = match (reason, &self.reported.lock().synced) {
                (None, _) => "Released".into(),
                (Some(reason), Some((_, message))) if !message.is_empty() => format!("{reason} ({message})"),
                (Some(reason), _) => reason.to_string(),
            };
            let steps = if steps.is_empty() { "no write".into() } else { steps.join(", ") };
            let (kind, key) = (&self.context.parent.id.kind.kind, Key::of(&self.context.parent.id));
            tracing::info!("{kind} {key}: {result} in {} ms: {steps}", took.as_millis());
        }
        details
    }
}
