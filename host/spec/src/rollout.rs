//! A Reconciler's `spec.rollout`: which parents get a change when.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_contract::digest;
use trimtab_plan::{Selector, or_default};

use crate::{Period, Share};

/// The status lists the parents that a wave waits for, so a larger share is split.
pub const MAX_WAVE: usize = 5000;
const MAX_ENTRIES: usize = 32;
const DEFAULT_WAVES: [Share; 4] = [Share::Parents(1), Share::Percent(10), Share::Percent(25), Share::Percent(50)];
const DEFAULT_DEADLINE: Duration = Duration::from_secs(600);
const LONGEST_PERIOD: Duration = Duration::from_secs(7 * 24 * 3600);

// Fields that are not set stay out of the JSON, whose digest is in users' `trimtab.dev/promote` annotations.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rollout {
    /// More deletions are held, unless their parent's edit asked for them. By default, half of the objects of a kind.
    pub max_deletions: Option<usize>,
    /// A first wave that waits for `trimtab promote`.
    pub canary: Option<Canary>,
    /// How many parents have a change after each wave; the rest come last. By default `[1, 10%, 25%, 50%]`. With `[]`, all get it at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MAX_ENTRIES))]
    pub waves: Option<Vec<Share>>,
    /// Parents that match an earlier selector get a change before the others.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_ENTRIES))]
    pub order: Vec<Selector>,
    /// A wave that is ready is checked again after this long, before the next one starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<Period>,
    /// How long a wave has to become ready. By default `10m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Period>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Canary {
    /// The share of the selected parents. By default 100.
    #[schemars(range(max = 100))]
    pub percent: Option<u32>,
    /// Only parents with these labels.
    #[serde(default, deserialize_with = "or_default")]
    pub selector: Selector,
}

impl Rollout {
    pub fn has_waves(&self) -> bool {
        self.waves.as_ref().is_none_or(|waves| !waves.is_empty())
    }

    /// How many parents the next wave has, when `updated` of `total` have the change.
    pub fn wave_size(&self, updated: usize, total: usize) -> usize {
        let mut targets = self.waves.as_deref().unwrap_or(&DEFAULT_WAVES).iter().map(|share| share.of(total));
        targets.find(|target| *target > updated).map_or(MAX_WAVE, |target| MAX_WAVE.min(target - updated))
    }

    pub fn deadline(&self) -> Duration {
        self.deadline.map_or(DEFAULT_DEADLINE, |period| period.0)
    }

    pub fn soak(&self) -> Duration {
        self.soak.map_or(Duration::ZERO, |period| period.0)
    }

    /// The index of the first selector in `order` that matches.
    pub fn rank<'l>(&self, label: impl Fn(&str) -> Option<&'l str>) -> usize {
        self.order.iter().position(|selector| selector.matches(&label)).unwrap_or(self.order.len())
    }

    /// The error starts with the name of the field.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let require = |holds: bool, fault: &str| if holds { Ok(()) } else { Err(fault.to_owned()) };
        if let Some(canary) = &self.canary {
            require(canary.percent.is_none_or(|percent| percent <= 100), "canary.percent must be from 0 to 100")?;
            canary.selector.validate().map_err(|fault| format!("canary.selector: {fault}"))?;
        }
        let waves = self.waves.as_deref().unwrap_or_default();
        require(waves.len() <= MAX_ENTRIES, &format!("waves takes at most {MAX_ENTRIES} shares"))?;
        let grows = |(index, share): (usize, &Share)| {
            waves[..index].iter().all(|earlier| match (earlier, share) {
                (Share::Parents(earlier), Share::Parents(share)) | (Share::Percent(earlier), Share::Percent(share)) => {
                    earlier < share
                }
                _ => true,
            })
        };
        require(waves.iter().enumerate().all(grows), "waves must grow, since each share includes those before it")?;
        require(self.order.len() <= MAX_ENTRIES, &format!("order takes at most {MAX_ENTRIES} selectors"))?;
        for (index, selector) in self.order.iter().enumerate() {
            selector.validate().map_err(|fault| format!("order[{index}]: {fault}"))?;
        }
        require(self.soak() <= LONGEST_PERIOD, "soak must be at most 168h")?;
        require(
            (Duration::from_secs(1)..=LONGEST_PERIOD).contains(&self.deadline()),
            "deadline must be from 1s to 168h",
        )
    }
}

impl Canary {
    /// `parent` is `namespace/name`. The result is the same every time, on every host.
    pub fn covers<'l>(&self, parent: &str, label: impl Fn(&str) -> Option<&'l str>) -> bool {
        let digest = digest(parent.as_bytes());
        let bucket = u32::from_str_radix(&digest[digest.len() - 8..], 16).unwrap_or(0) % 100;
        self.selector.matches(label) && bucket < self.percent.unwrap_or(100)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(rollout: Value) -> Result<Rollout, String> {
        let rollout: Rollout = serde_json::from_value(rollout).map_err(|error| error.to_string())?;
        rollout.validate().map(|()| rollout)
    }

    #[test]
    fn waves_grow_to_their_shares() {
        for (waves, total, wanted) in [
            (Value::Null, 100, &[1, 10, 25, 50, 100][..]),
            (Value::Null, 2, &[1, 2]),
            (Value::Null, 30, &[1, 3, 8, 15, 30]),
            (json!([5, "10%", "50%"]), 20, &[5, 10, 20]),
            (json!([1]), 12_000, &[1, 5001, 10_001, 12_000]),
        ] {
            let rollout = read(json!({"waves": waves})).unwrap();
            let next =
                |updated: &usize| (*updated < total).then(|| total.min(updated + rollout.wave_size(*updated, total)));
            assert_eq!(Vec::from_iter(std::iter::successors(Some(0), next).skip(1)), wanted);
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (rollout, words) in [
            (json!({"waves": [0]}), "above 0"),
            (json!({"waves": ["101%"]}), "from 1% to 100%"),
            (json!({"waves": [0.5]}), "a number of parents"),
            (json!({"waves": ["25%", 3, "25%"]}), "waves must grow"),
            (json!({"deadline": "0s"}), "deadline must be from 1s"),
            (json!({"order": [{"matchExpressions": [{"key": "a", "operator": "In"}]}]}), "order[0]"),
        ] {
            let error = read(rollout).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }
}
