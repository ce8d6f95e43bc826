//! Makes objects from files look as the API server would serve them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trimtab_plan::{GroupKind, Object, ObjectId, marks, parent_finalizer_patch, parent_uid_on};

/// Adds the namespace, a UID, and the defaults of its CRD if that is among `definitions`.
pub fn complete(object: &mut Value, namespace: Option<&str>, definitions: &[Value]) {
    let kind = GroupKind::of(object);
    let specs = definitions.iter().map(|crd| &crd["spec"]);
    let versions = specs
        .filter(|spec| spec["group"] == kind.group && spec["names"]["kind"] == kind.kind)
        .flat_map(|spec| spec["versions"].items());
    let version = object["apiVersion"].text().rsplit('/').next().unwrap_or_default().to_owned();
    versions
        .filter(|defined| defined["name"] == version)
        .for_each(|defined| add_defaults(object, &defined["schema"]["openAPIV3Schema"]));

    let name = object.metadata()["name"].clone();
    let mut defaults = json!({"metadata": {"namespace": namespace, "generation": 1, "resourceVersion": "2"}});
    if kind.is("", "Namespace") {
        defaults["metadata"]["labels"] = json!({"kubernetes.io/metadata.name": name});
    }
    let mut folded = json!({});
    if kind.is_secret() {
        defaults["type"] = "Opaque".into();
        folded["stringData"] = Value::Null;
        object["stringData"]
            .members()
            .for_each(|(key, text)| folded["data"][key] = STANDARD.encode(text.text()).into());
    }
    if object.metadata()["namespace"].text().is_empty() || namespace.is_none() {
        folded["metadata"]["namespace"] = json!(namespace);
    }
    for (name, value) in object.members().filter(|(_, value)| !value.is_null()) {
        match value.as_object().filter(|_| name == "metadata") {
            Some(_) => json_patch::merge(&mut defaults[name], value),
            None => defaults[name] = value.clone(),
        }
    }
    json_patch::merge(&mut defaults, &folded);
    *object = defaults;
}

fn add_defaults(value: &mut Value, schema: &Value) {
    if let Value::Object(fields) = value {
        for (name, field) in schema["properties"].members().filter(|(_, field)| !field["default"].is_null()) {
            if fields.get(name).is_none_or(|given| given.is_null() && field["nullable"] != true) {
                fields.insert(name.clone(), field["default"].clone());
            }
        }
        for (name, field) in fields {
            add_defaults(field, schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]));
        }
    }
    value.as_array_mut().into_iter().flatten().for_each(|item| add_defaults(item, &schema["items"]));
}

/// A parent from a manifest gets the UID that its live dependents know it by.
pub fn add_uids(objects: &mut [Value]) {
    let owners = objects
        .iter()
        .filter_map(|object| Some((object.annotation(marks::PARENT)?.to_owned(), parent_uid_on(object)?)));
    let known: std::collections::HashMap<String, String> = owners.collect();
    for object in objects.iter_mut().filter(|object| object.uid().is_empty()) {
        let mark = ObjectId::of(object).mark();
        object["metadata"]["uid"] = known.get(&mark).cloned().unwrap_or_else(|| made_up_uid(&mark)).into();
    }
}

pub fn made_up_uid(seed: &str) -> String {
    let hex = &trimtab_contract::digest(seed.as_bytes())["sha256:".len()..];
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]].join("-")
}

/// kubectl leaves `managedFields` out unless it is asked. The marks then stand in for the Reconciler's entry.
pub fn assume_managed(object: &mut Value) {
    let lacks_them = object.metadata()["managedFields"].items().is_empty();
    let Some(reconciler) = object.label(marks::RECONCILER).filter(|_| lacks_them) else { return };
    let held = |map: &str| {
        let keys = object.metadata()[map]
            .members()
            .filter(|(key, _)| marks::HOST_LABELS.contains(&key.as_str()) || marks::is_host_annotation(key));
        Value::from_iter(keys.map(|(key, _)| (format!("f:{key}"), json!({}))))
    };
    let fields = json!({"f:metadata": {"f:labels": held("labels"), "f:annotations": held("annotations")}});
    object["metadata"]["managedFields"] = json!([entry(object, reconciler, fields)]);
    // In a cluster, an object that has lost its state is never deleted.
    if object.annotation(marks::PARENT).is_some() && object.annotation(marks::STATE).is_none() {
        object["metadata"]["annotations"][marks::STATE] = "{}".into();
    }
}

/// Likewise a parent's status is taken for the plugin's, but for its conditions.
pub fn assume_status(parent: &mut Value, reconciler: &str) {
    fn fields(value: &Value) -> Value {
        value
            .members()
            .filter(|(name, _)| *name != "conditions")
            .map(|(name, below)| (format!("f:{name}"), fields(below)))
            .collect()
    }
    if parent.metadata()["managedFields"].items().is_empty() && parent["status"].is_object() {
        let mut entry = entry(parent, reconciler, json!({"f:status": fields(&parent["status"])}));
        entry["subresource"] = "status".into();
        parent["metadata"]["managedFields"] = json!([entry]);
    }
}

/// As the host would have added it before the deletion.
pub fn assume_finalizer(parent: &mut Value, finalizers: &[String]) {
    let mut before = parent.clone();
    json_patch::merge(&mut before, &json!({"metadata": {"deletionTimestamp": null}}));
    parent_finalizer_patch(&before, finalizers, true).inspect(|patch| json_patch::merge(parent, patch));
}

fn entry(object: &Value, reconciler: &str, fields: Value) -> Value {
    json!({
        "manager": marks::manager(reconciler), "operation": "Apply", "apiVersion": object["apiVersion"],
        "fieldsType": "FieldsV1", "fieldsV1": fields, trimtab_controller::ASSUMED: true,
    })
}
