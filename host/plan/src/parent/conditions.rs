//! Merges the host's conditions with the plugin's and with the live ones, by type.

use serde_json::Value;

use crate::schema::{Layout, Node};
use crate::summary::is_hosts;
use crate::{Object, Summary};

pub(super) struct Merge<'a> {
    pub schema: Node<'a>,
    pub live: &'a [Value],
    /// Of the parent as the plugin saw it.
    pub generation: &'a Value,
    pub now: &'a str,
}

impl Merge<'_> {
    /// Without a summary, the host's conditions are left out, which removes them.
    pub fn conditions(&self, plugins: &[Value], summary: Option<&Summary>) -> Vec<Value> {
        let mut merged: Vec<Value> = Vec::new();
        let mut add = |condition: Value| {
            if !merged.iter().any(|known| known["type"] == condition["type"]) {
                merged.push(condition);
            }
        };
        plugins
            .iter()
            .filter(|condition| !is_hosts(condition))
            .for_each(|condition| add(self.timed(condition.clone())));
        if let Some(summary) = summary {
            summary.conditions().into_iter().for_each(|condition| add(self.timed(self.fitted(condition))));
            self.live.iter().filter(|condition| condition["type"] == "Drifted").cloned().for_each(&mut add);
        }
        if self.schema.layout(&Value::Array(Vec::new())) == Layout::Leaf {
            // An atomic list is sent whole, so others' conditions must be in it.
            self.live.iter().filter(|condition| !is_hosts(condition)).cloned().for_each(&mut add);
        }
        let position = |condition: &Value| self.live.iter().position(|live| live["type"] == condition["type"]);
        merged.sort_by_key(|condition| position(condition).unwrap_or(usize::MAX));
        merged
    }

    fn fitted(&self, mut condition: Value) -> Value {
        if let Some(fields) = condition.as_object_mut() {
            fields.insert("observedGeneration".into(), self.generation.clone());
            fields.retain(|name, value| !value.is_null() && self.schema.item().allows_field(name));
        }
        condition
    }

    fn timed(&self, mut condition: Value) -> Value {
        const TIME: &str = "lastTransitionTime";
        let unchanged =
            self.live.iter().find(|live| live["type"] == condition["type"] && live["status"] == condition["status"]);
        let time = [unchanged.map_or("", |live| live[TIME].text()), condition[TIME].text(), self.now];
        let time = Value::from(time.into_iter().find(|time| !time.is_empty()).unwrap_or_default());
        if let Some(fields) = condition.as_object_mut().filter(|_| self.schema.item().allows_field(TIME)) {
            fields.insert(TIME.into(), time);
        }
        condition
    }
}
