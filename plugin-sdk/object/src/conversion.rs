//! What a conversion between API versions may change.

use serde_json::Value;

use crate::Object;

const MAY_CHANGE: [&str; 2] = ["labels", "annotations"];

/// The metadata that `converted` gets: its own labels and annotations, and the rest as in `original`.
///
/// It looks only at `apiVersion`, `kind` and `metadata`. The error says which rule is broken.
pub fn converted_metadata(original: &Value, converted: &Value, api_version: &str) -> Result<Value, String> {
    let require = |holds: bool, fault: &str| if holds { Ok(()) } else { Err(fault.to_owned()) };
    require(converted["apiVersion"] == api_version, &format!("the result's apiVersion is not {api_version}"))?;
    require(converted["kind"] == original["kind"], "the result has another kind")?;
    let (before, after) = (original.metadata(), converted.metadata());
    let mut changed = after.members().filter(|(key, value)| !value.is_null() && before[*key] != **value);
    if let Some((key, _)) = changed.find(|(key, _)| !MAY_CHANGE.contains(&key.as_str())) {
        return Err(format!("it changes metadata.{key}, and only labels and annotations may change"));
    }
    let mut metadata = before.as_object().cloned().unwrap_or_default();
    for map in MAY_CHANGE {
        let is_text = after[map].as_object().is_some_and(|map| map.values().all(Value::is_string));
        require(is_text || after[map].is_null(), &format!("metadata.{map} must be a map of texts"))?;
        let is_hosts =
            |key: &str| key.split_once('/').is_some_and(|(domain, _)| format!(".{domain}").ends_with(".trimtab.dev"));
        let mut keys = before[map].members().chain(after[map].members()).map(|(key, _)| key);
        if let Some(key) = keys.find(|key| is_hosts(key) && before[map][*key] != after[map][*key]) {
            return Err(format!("it changes {key} in metadata.{map}, which is for the host"));
        }
        metadata.remove(map);
        metadata.extend(after.get(map).filter(|map| !map.is_null()).map(|value| (map.to_owned(), value.clone())));
    }
    Ok(metadata.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_labels_and_annotations_change_and_not_the_hosts() {
        let retained = json!({"trimtab.dev/deletion-policy": "retain"});
        let object = |version: &str, metadata: Value| json!({"apiVersion": version, "kind": "A", "metadata": metadata});
        let original = object("x/v1", json!({"name": "a", "uid": "1", "labels": {"a": "1"}, "annotations": retained}));
        let relabelled = object("x/v2", json!({"name": "a", "labels": {"b": "2"}, "annotations": retained}));
        assert_eq!(
            converted_metadata(&original, &relabelled, "x/v2"),
            Ok(json!({"name": "a", "uid": "1", "labels": {"b": "2"}, "annotations": retained}))
        );
        for (converted, words) in [
            (original.clone(), "apiVersion is not x/v2"),
            (json!([]), "apiVersion"),
            (json!({"apiVersion": "x/v2", "kind": "B"}), "another kind"),
            (object("x/v2", json!({"name": "b"})), "metadata.name"),
            (object("x/v2", json!({"finalizers": ["x"]})), "metadata.finalizers"),
            (object("x/v2", json!({"labels": {"a": 1}})), "a map of texts"),
            (object("x/v2", json!({"name": "a"})), "trimtab.dev/deletion-policy"),
            (object("x/v2", json!({"labels": {"state.trimtab.dev/v1": ""}})), "state.trimtab.dev/v1"),
        ] {
            let fault = converted_metadata(&original, &converted, "x/v2").unwrap_err();
            assert!(fault.contains(words), "{fault}");
        }
    }
}
