//! How an object shows that a package installed it. Every later release must read this form.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab_plan::{Object, ObjectId};

use super::settings::Settings;

const LABEL: &str = "trimtab.dev/package";
const ANNOTATION: &str = "state.trimtab.dev/package-v1";

#[derive(Deserialize, Serialize)]
pub struct Mark {
    /// The object that it was put on, since a copy has it too.
    object: String,
    /// Only on a Reconciler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
}

pub fn manager(package: &str) -> String {
    format!("trimtab-package/{package}")
}

pub fn selector(package: &str) -> String {
    format!("{LABEL}={package}")
}

impl Mark {
    pub fn put(object: &mut Value, package: &str, settings: &Settings) {
        let settings = (object["kind"] == "Reconciler").then(|| settings.clone());
        let mark = json!(Self { object: ObjectId::of(object).mark(), settings });
        object["metadata"]["labels"][LABEL] = package.into();
        object["metadata"]["annotations"][ANNOTATION] = mark.to_string().into();
    }

    /// With the name of its package.
    pub fn of(object: &Value) -> Option<(&str, Self)> {
        let mark: Self = serde_json::from_str(object.annotation(ANNOTATION)?).ok()?;
        Some((object.label(LABEL)?, mark)).filter(|(_, mark)| mark.object == ObjectId::of(object).mark())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_mark_opens_whole_and_not_on_a_copy() {
        let stored = include_str!("../../../../tests/fixtures/package-v1/reconciler.json");
        let mut stored: Value = serde_json::from_str(stored).unwrap();
        let (package, mark) = Mark::of(&stored).unwrap();
        let parsed = |text: Option<&str>| serde_json::from_str::<Value>(text.unwrap()).unwrap();
        assert_eq!((package, json!(mark)), ("shop", parsed(stored.annotation(ANNOTATION))));
        stored["metadata"]["name"] = "copy".into();
        assert!(Mark::of(&stored).is_none());
    }
}
