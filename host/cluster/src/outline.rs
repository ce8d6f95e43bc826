//! What a cache keeps of an object of the parents' kind that the Reconciler does not select.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab_plan::{Object, Selection};

/// No stored object has this field.
const MARK: &str = "trimtab.dev/outline";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Outline {
    api_version: Value,
    kind: Value,
    metadata: Value,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize, Serialize)]
struct Status {
    #[serde(default)]
    conditions: Value,
}

/// `None` if the object is needed whole: it is selected, or has a finalizer, which may be from when it was.
pub(crate) fn outline(json: &str, selection: &Selection) -> Option<String> {
    let mut outline = json!(serde_json::from_str::<Outline>(json).ok()?);
    if selection.selects(&outline) || !outline.metadata()["finalizers"].items().is_empty() {
        return None;
    }
    // It repeats the whole object.
    if let Some(text) = outline.pointer_mut("/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration") {
        *text = "".into();
    }
    outline[MARK] = true.into();
    Some(outline.to_string())
}

/// Whether it has only its metadata and its conditions.
pub fn is_outline(object: &Value) -> bool {
    object[MARK] == true
}
