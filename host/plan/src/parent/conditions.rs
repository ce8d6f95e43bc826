//! Merges the host's conditions with the plugin's and with the live ones, by type.

use serde_json::Value;

use crate::schema::{Layout, Node};
use crate::summary::is_hosts;
use crate::{Object, RETAINED, Summary};

const TIME: &str = "lastTransitionTime";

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
            .for_each(|condition| add(self.timed(condition.clone(), TIME)));
        if let Some(summary) = summary {
            let mut hosts = summary.conditions();
            if !takes_synced(self.schema) {
                hosts.retain(|condition| condition["type"] != "Synced");
            }
            hosts.into_iter().filter_map(|condition| self.fitted(condition)).for_each(&mut add);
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

    /// One of the host's conditions, in the form that the schema asks for. `None` if there is no such form.
    fn fitted(&self, condition: Value) -> Option<Value> {
        let Value::Object(mut fields) = condition else { return None };
        let (item, reason) = (self.schema.item(), fields.get("reason")?.clone());
        fields.insert("observedGeneration".into(), self.generation.clone());
        fields.retain(|name, value| !value.is_null() && item.allows_field(name));
        if let Some(message) = fields.get_mut("message") {
            let bounds = item.field("message").bounds();
            let told = if message.text().len() < bounds.min_length { reason.text() } else { message.text() };
            *message = String::from_iter(told.chars().take(bounds.max_length.unwrap_or(usize::MAX))).into();
        }
        let mut condition = self.timed(fields.into(), TIME);
        for name in item.bounds().required.iter().filter(|name| is_time(name)) {
            condition = self.timed(condition, name);
        }
        let is_given = |name: &String| condition.get(name).or(item.field(name).default()).is_some();
        let fits = item.bounds().required.iter().all(is_given)
            && condition.members().all(|(name, value)| item.field(name).bounds().allow(value));
        fits.then_some(condition)
    }

    fn timed(&self, mut condition: Value, field: &str) -> Value {
        let unchanged =
            self.live.iter().find(|live| live["type"] == condition["type"] && live["status"] == condition["status"]);
        let time = [unchanged.map_or("", |live| live[field].text()), condition[field].text(), self.now];
        let time = Value::from(time.into_iter().find(|time| !time.is_empty()).unwrap_or_default());
        if let Some(fields) = condition.as_object_mut().filter(|_| self.schema.item().allows_field(field)) {
            fields.insert(field.into(), time);
        }
        condition
    }
}

/// Such as `lastUpdateTime` and `lastProbeTime`.
fn is_time(field: &str) -> bool {
    field.starts_with("last") && field.ends_with("Time")
}

/// `Synced` needs room for any reason. It also needs room for `DependentsRetained`, because the admission policy waits
/// for that condition on a parent that has `Synced`.
pub(crate) fn takes_synced(schema: Node<'_>) -> bool {
    let item = schema.item();
    let is_given = |name: &String| {
        ["type", "status", "reason", "message", "observedGeneration"].contains(&&**name)
            || is_time(name)
            || item.field(name).default().is_some()
    };
    ["Synced", RETAINED].into_iter().all(|kind| item.field("type").bounds().allow(&kind.into()))
        && item.field("reason").bounds().choices.is_empty()
        && item.bounds().required.iter().all(is_given)
}
