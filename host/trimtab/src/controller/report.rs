//! Tells people how a reconcile went, in logs and Events, once for each change.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use trimtab_plan::{Desired, Finding, Object, Reason, Verdict, is_orphaned};
use trimtab_sandbox::Level;

use super::reads::View;
use super::reconcile::{Report, Work};
use crate::cluster::{Event, Key};
use crate::logging::{SUMMARIES, shows_summaries};

/// Within this time a parent gets no Event twice, and no more than `MAX_EVENTS` in all.
const EVENT_WINDOW: Duration = Duration::from_secs(600);
const MAX_EVENTS: usize = 100;

pub(super) const ORPHANED: &str = "it was orphaned, or made for an earlier parent of this name";

fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl View {
    pub fn log(&self, level: Level, message: &str) {
        let (reconciler, parent) = (self.revision.name(), Key::of(&self.parent.id));
        crate::logging::at_level!(level, reconciler, %parent, "{message}");
    }
}

impl Work<'_> {
    pub fn log(&self, level: Level, message: &str) {
        self.view.log(level, message);
    }

    /// A line of its own, or under `dev` a part of the reconcile's.
    pub fn log_step(&self, level: Level, step: &str) {
        if shows_summaries() {
            self.note_step(step);
        } else {
            self.log(level, step);
        }
    }

    /// A step that only `dev` shows.
    pub fn note_step(&self, step: &str) {
        if shows_summaries() {
            self.steps.lock().push(step.into());
        }
    }

    pub fn log_summary(&self, reason: Option<Reason>, took: Duration) {
        let steps = std::mem::take(&mut *self.steps.lock());
        if shows_summaries() && (reason.is_some() || !steps.is_empty()) {
            let message =
                self.memory.lock().reported.clone().map(|(_, message)| message).filter(|message| !message.is_empty());
            let result = reason.map_or("Released".into(), |reason| {
                format!("{reason}{}", message.map(|message| format!(" ({message})")).unwrap_or_default())
            });
            let steps = if steps.is_empty() { "no write".into() } else { steps.join(", ") };
            let (kind, key) = (&self.view.parent.id.kind.kind, Key::of(&self.view.parent.id));
            tracing::info!(target: SUMMARIES, "{kind} {key}: {result} in {} ms: {steps}", took.as_millis());
        }
    }

    /// Records the Event unless it is a repeat.
    pub fn record(&self, event: &Event) {
        self.record_once(event, fingerprint(event));
    }

    pub fn record_success(&self, report: &Report) {
        report
            .wishes
            .events_on_success
            .iter()
            .filter(|_| !report.has_failed_write())
            .for_each(|event| self.record(event));
    }

    fn record_once(&self, event: &Event, fingerprint: u64) -> bool {
        let recent = &mut self.memory.lock().events;
        recent.retain(|(_, at)| at.elapsed() < EVENT_WINDOW);
        let due = recent.len() < MAX_EVENTS && recent.iter().all(|(known, _)| *known != fingerprint);
        if due {
            recent.push((fingerprint, Instant::now()));
            self.view.revision.cluster.events.record(&self.policy().manager, &self.view.parent.object, event);
        }
        due
    }

    /// A Warning and a log line, unless they are repeats.
    pub fn warn(&self, reason: &str, message: &str) {
        let event = Event { warning: true, reason: reason.into(), message: message.into() };
        if self.record_once(&event, fingerprint(&event)) {
            self.log(Level::Warning, message);
        }
    }

    pub fn tell_of_orphans(&self, desired: &[Desired]) {
        let parent = &self.view.parent;
        let orphans = self.view.live.iter().filter(|(_, live)| is_orphaned(self.policy(), parent, live));
        let orphans = Vec::from_iter(orphans.map(|(id, _)| id));
        if !orphans.is_empty() {
            let wanted = std::collections::HashSet::<_>::from_iter(desired.iter().map(|desired| &desired.id));
            for id in orphans.into_iter().filter(|id| !wanted.contains(id)) {
                let message = format!("{} is not pruned: {ORPHANED}", id.shown_to(&parent.id));
                self.record(&Event { warning: false, reason: "Kept".into(), message });
            }
        }
    }

    /// Values are never logged, since they may come from a Secret.
    pub fn log_drift(&self, shown: &str, findings: &[Finding], report: &mut Report) {
        for finding in findings.iter().filter(|finding| finding.is_drift()) {
            let fingerprint = fingerprint((shown, finding.fingerprint()));
            if report.drift.insert(fingerprint) && !self.memory.lock().logged_drift.contains(&fingerprint) {
                let action = if finding.verdict == Verdict::Yielded { "yielded" } else { "ignored" };
                let holder =
                    if finding.others.is_empty() { String::new() } else { format!(" (held by {})", finding.rivals()) };
                self.metrics.count_drift(action);
                self.log(Level::Info, &format!("drift {action}: {shown} {}{holder}", finding.path));
            }
        }
    }

    /// Without conditions, Events are all that a user sees, so a new message is worth one too.
    pub fn announce(&self, report: &Report, has_conditions: bool) -> Reason {
        let summary = &report.summary;
        let (reason, message) = (summary.reason(), summary.message());
        if report.wishes.retry || summary.problems.iter().any(|problem| problem.retry) {
            self.retry();
        }
        self.record_success(report);
        let before = self.memory.lock().reported.replace((reason, message.clone()));
        let reason_before =
            before.as_ref().map(|(reason, _)| reason.to_string()).or_else(|| self.condition_reason("Synced"));
        let new_reason = reason_before.map_or(reason != Reason::Synced, |before| before != reason.to_string());
        let new_message = reason != Reason::Synced && before.is_none_or(|(_, before)| before != message);

        if (new_reason || new_message) && !shows_summaries() {
            let level = if reason.is_failure() { Level::Warning } else { Level::Info };
            self.log(level, &if message.is_empty() { reason.to_string() } else { format!("{reason}: {message}") });
        }
        if new_reason || (new_message && !has_conditions) {
            let event = Event {
                warning: reason.is_failure(),
                reason: report
                    .wishes
                    .failure_reason
                    .clone()
                    .filter(|given| !given.is_empty())
                    .unwrap_or_else(|| reason.to_string()),
                message: if message.is_empty() { "In sync again".into() } else { message },
            };
            // A reason that comes back is news, though its words are a repeat.
            self.record_once(&event, fingerprint(Instant::now()));
        }
        self.announce_drift(report);
        reason
    }

    fn announce_drift(&self, report: &Report) {
        let Some((reason, message)) = report.summary.drift() else { return };
        let before = {
            let mut memory = self.memory.lock();
            memory.logged_drift.clone_from(&report.drift);
            memory.reported_drift.replace(reason).map(str::to_owned)
        };
        if !message.is_empty() && before.or_else(|| self.condition_reason("Drifted")).as_deref() != Some(reason) {
            self.record(&Event { warning: false, reason: reason.into(), message });
        }
    }

    /// What the parent showed before this reconcile, perhaps from an earlier run of the host.
    fn condition_reason(&self, kind: &str) -> Option<String> {
        let conditions = self.view.parent.object["status"]["conditions"].items().iter();
        let mut ours =
            conditions.filter(|condition| condition["type"] == kind && self.policy().parent.holds_conditions());
        ours.next().map(|condition| condition["reason"].text().to_owned())
    }
}
