//! Tells a fight over a dependent from a repair now and then.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::{Damper, Finding, Pace, Path};

/// The recent repairs of one object, by field. The empty path stands for the object itself.
#[derive(Clone, Debug, Default)]
pub struct Repairs(HashMap<Path, Damper>);

#[derive(Debug, PartialEq, Eq)]
pub struct Fight {
    /// What the rival does, to follow the object's name.
    pub complaint: String,
    /// How long the next repair has yet to wait.
    pub pause: Duration,
}

impl Repairs {
    /// The fight, if any, that these findings continue. There is no pause if another field needs repair too.
    pub fn fight(&self, findings: &[Finding], now: Instant) -> Option<Fight> {
        let fight_over = |finding: &Finding| {
            let pause = self.0.get(&finding.path)?.wait(Pace::REPAIRS, now)?;
            Some(Fight { complaint: format!("{} keeps being changed by {}", finding.path, finding.rivals()), pause })
        };
        let fights: Vec<_> = findings.iter().filter(|finding| finding.is_repair()).map(fight_over).collect();
        let urgent = fights.iter().any(Option::is_none);
        let fight = fights.into_iter().flatten().min_by_key(|fight| fight.pause)?;
        Some(Fight { pause: if urgent { Duration::ZERO } else { fight.pause }, ..fight })
    }

    /// The fight, if any, that creating the object once more continues.
    pub fn fight_over_deletion(&self, now: Instant) -> Option<Fight> {
        let pause = self.0.get(&Path::default())?.wait(Pace::REPAIRS, now)?;
        Some(Fight { complaint: "keeps being deleted".into(), pause })
    }

    pub fn record(&mut self, findings: &[Finding], now: Instant) {
        self.0.retain(|_, damper| !damper.is_over(Pace::REPAIRS, now));
        for finding in findings.iter().filter(|finding| finding.is_repair()) {
            self.0.entry(finding.path.clone()).or_default().record(Pace::REPAIRS, now);
        }
    }

    pub fn record_deletion(&mut self, now: Instant) {
        self.0.entry(Path::default()).or_default().record(Pace::REPAIRS, now);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::FieldAction;

    fn repair(path: &str) -> Finding {
        Finding { action: FieldAction::Correct, ..Finding::change(path.parse().unwrap(), None, &Value::Null) }
    }

    #[test]
    fn each_field_and_the_deletions_are_counted_apart() {
        let (mut repairs, now, fought) = (Repairs::default(), Instant::now(), [repair("data.a")]);
        (0..4).for_each(|_| repairs.record(&fought, now));
        assert_eq!(repairs.fight(&fought, now).unwrap().pause, Duration::from_secs(1));
        assert_eq!(repairs.fight(&[repair("data.a"), repair("data.b")], now).unwrap().pause, Duration::ZERO);
        assert_eq!(repairs.fight(&[repair("data.b")], now), None);
        for _ in 0..4 {
            assert_eq!(repairs.fight_over_deletion(now), None);
            repairs.record_deletion(now);
        }
        assert_eq!(repairs.fight_over_deletion(now).unwrap().pause, Duration::from_secs(1));
    }
}
