//! `dependentDefaults`: options for every entry of `dependents`.

use std::borrow::Cow;

use anyhow::{Result, anyhow, ensure};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trimtab_plan::{DependentOptions, GroupKind};

const IDENTITY: [&str; 2] = ["apiVersion", "kind"];
/// They would let the host delete a kind that holds data, which takes that kind's own entry.
const DELETING: [&str; 2] = ["deletionPolicy", "onImmutable"];

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct DependentDefaults(Map<String, Value>);

impl DependentDefaults {
    /// `written` are the same entries as the document has them, which shows the options that each leaves out.
    pub(crate) fn fill_in(&self, entries: &mut [DependentOptions], written: &Value) -> Result<()> {
        ensure!(IDENTITY.iter().all(|key| !self.0.contains_key(*key)), "apiVersion and kind belong in each entry");
        self.merge(&DependentOptions::default(), &Value::Null)?;
        for (index, entry) in entries.iter_mut().enumerate() {
            *entry = self.merge(entry, &written[index])?;
        }
        Ok(())
    }

    fn merge(&self, entry: &DependentOptions, written: &Value) -> Result<DependentOptions> {
        let (mut merged, kind) = (serde_json::to_value(entry)?, GroupKind::new(&entry.api_version, &entry.kind));
        for (key, value) in &self.0 {
            if written[key].is_null() && !(kind.holds_data() && DELETING.contains(&key.as_str())) {
                merged[key] = value.clone();
            }
        }
        serde_path_to_error::deserialize(merged).map_err(|error| anyhow!("{error}"))
    }
}

impl JsonSchema for DependentDefaults {
    fn schema_name() -> Cow<'static, str> {
        "DependentDefaults".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = DependentOptions::json_schema(generator);
        schema.remove("required");
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.retain(|name, _| !IDENTITY.contains(&name.as_str()));
        }
        schema
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn filled(defaults: Value, written: Value) -> Result<Value, String> {
        let mut entries: Vec<DependentOptions> = serde_json::from_value(json!([written])).unwrap();
        let defaults: DependentDefaults = serde_json::from_value(defaults).unwrap();
        defaults.fill_in(&mut entries, &json!([written])).map(|()| json!(entries[0])).map_err(|error| error.to_string())
    }

    #[test]
    fn an_entry_wins_and_a_kind_that_holds_data_stays_retained() {
        let defaults = json!({"adoptionPolicy": "IfUnowned", "supersedes": ["helm"], "deletionPolicy": "Delete"});
        for (written, wanted) in [
            (json!({"kind": "Secret"}), json!(["IfUnowned", ["helm"], "Delete"])),
            (json!({"kind": "Secret", "adoptionPolicy": "Never", "supersedes": []}), json!(["Never", [], "Delete"])),
            (json!({"kind": "PersistentVolumeClaim"}), json!(["IfUnowned", ["helm"], null])),
        ] {
            let mut written = written;
            written["apiVersion"] = "v1".into();
            let entry = filled(defaults.clone(), written).unwrap();
            assert_eq!(json!([entry["adoptionPolicy"], entry["supersedes"], entry["deletionPolicy"]]), wanted);
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (defaults, named) in [
            (json!({"adoptionPolcy": "Never"}), "adoptionPolcy"),
            (json!({"onConflict": "Win"}), "onConflict"),
            (json!({"kind": "Pod"}), "each entry"),
        ] {
            let error = filled(defaults, json!({"apiVersion": "v1", "kind": "Secret"})).unwrap_err();
            assert!(error.contains(named), "{error}");
        }
    }
}
