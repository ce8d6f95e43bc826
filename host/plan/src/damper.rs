//! Slows down the repair of a field that another manager keeps changing back.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use crate::{Backoff, FieldAction, Finding, Path};

const WINDOW: Duration = Duration::from_secs(60);
const FREE_REPAIRS: usize = 4;
/// Short enough that a lasting fight keeps five repairs in the window, and so stays damped.
const BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(10) };

/// The recent repairs of one object.
#[derive(Clone, Debug, Default)]
pub struct Damper(HashMap<Path, VecDeque<Instant>>);

#[derive(Debug, PartialEq, Eq)]
pub struct Fight {
    pub path: Path,
    pub rival: String,
    /// How long the next repair has yet to wait.
    pub pause: Duration,
}

impl Damper {
    /// The fight, if any, that these findings continue. There is no pause if another field needs repair too.
    pub fn fight(&self, findings: &[Finding], now: Instant) -> Option<Fight> {
        let fights: Vec<_> = repairs(findings).map(|finding| self.fight_over(finding, now)).collect();
        let urgent = fights.iter().any(Option::is_none);
        let fight = fights.into_iter().flatten().min_by_key(|fight| fight.pause)?;
        Some(Fight { pause: if urgent { Duration::ZERO } else { fight.pause }, ..fight })
    }

    fn fight_over(&self, finding: &Finding, now: Instant) -> Option<Fight> {
        let times = self.0.get(&finding.path)?;
        let excess = times.iter().filter(|time| now - **time < WINDOW).count().checked_sub(FREE_REPAIRS)?;
        let gap = BACKOFF.pause(excess.try_into().unwrap_or(u32::MAX));
        let pause = (*times.back()? + gap).saturating_duration_since(now);
        Some(Fight { path: finding.path.clone(), rival: finding.rivals(), pause })
    }

    pub fn record(&mut self, findings: &[Finding], now: Instant) {
        for finding in repairs(findings) {
            self.0.entry(finding.path.clone()).or_default().push_back(now);
        }
        self.0.retain(|_, times| {
            times.retain(|time| now - *time < WINDOW);
            !times.is_empty()
        });
    }
}

fn repairs(findings: &[Finding]) -> impl Iterator<Item = &Finding> {
    findings.iter().filter(|finding| matches!(finding.action, FieldAction::Correct | FieldAction::Claim))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repair(path: &str) -> Finding {
        Finding {
            path: path.parse().unwrap(),
            action: FieldAction::Correct,
            declared: None,
            live: None,
            ours: false,
            others: vec!["rival".into()],
            rule: None,
            meaning: serde_json::Value::Null,
        }
    }

    #[test]
    fn the_fifth_repair_in_a_minute_waits_and_a_quiet_minute_forgives() {
        let (mut damper, mut now, fought) = (Damper::default(), Instant::now(), [repair("data.a")]);
        let mut pauses = Vec::new();
        for _ in 0..12 {
            let pause = damper.fight(&fought, now).map_or(Duration::ZERO, |fight| fight.pause);
            pauses.push(pause.as_secs());
            now += pause;
            damper.record(&fought, now);
        }
        assert_eq!(pauses, [0, 0, 0, 0, 1, 2, 4, 8, 10, 10, 10, 10]);
        assert_eq!(damper.fight(&[repair("data.a"), repair("data.b")], now).unwrap().pause, Duration::ZERO);
        assert_eq!(damper.fight(&fought, now + WINDOW), None);
    }
}
